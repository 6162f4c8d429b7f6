"""From a command line to a command's arguments, through absl flags."""

import ast
import difflib
from typing import Any

from absl import flags

from jaxleaf.cli.commands import COMMANDS, Command
from jaxleaf.core.config import flatten, load_config, require_field
from jaxleaf.core.errors import UserError

_FIELD = "config."


class _TupleParser(flags.ArgumentParser):
    def parse(self, argument: str) -> tuple[Any, ...]:
        try:
            value = ast.literal_eval(argument)
        except (SyntaxError, ValueError):
            raise ValueError("write a tuple, such as 16,32") from None
        return tuple(value) if isinstance(value, tuple | list) else (value,)


def split_command(arguments: list[str]) -> tuple[str, list[str]]:
    """Returns the command's name, and what follows it. With no name, it is `train`."""
    if not arguments or arguments[0].startswith("-"):
        return "train", arguments
    if arguments[0] == "report":  # which is spelt much like `export`
        raise UserError("There is no command 'report'. train and evaluate write a report.html.")
    if arguments[0] not in COMMANDS:
        raise UserError(
            f"There is no command {arguments[0]!r}. {_hint(arguments[0], list(COMMANDS))}"
        )
    return arguments[0], arguments[1:]


def parse(name: str, arguments: list[str]) -> dict[str, Any]:
    """Returns the flags that were given, with `--config.FIELD` under FIELD, and any `words`."""
    command = COMMANDS[name]
    values = flags.FlagValues()
    for flag_name, flag in command.flags.items():
        kind = list if flag.repeats else {"": bool, "N": int}.get(flag.value, str)
        _define(values, flag_name, kind)
    # Which --config.FIELD flags exist depends on --config, so the line is read twice.
    _read(values, arguments, known_only=True)
    has_config = "config" in command.flags and values["config"].value is not None
    config = load_config(values["config"].value) if has_config else None
    for field, value in flatten(config or {}):
        _define(values, _FIELD + field, type(value))
    values.unparse_flags()
    try:
        words = _read(values, arguments)
    except flags.UnrecognizedFlagError as error:
        if error.flagname.startswith(_FIELD) and "config" in command.flags:
            _require_flags(name, command, {"config": config} if config else {})
            require_field(config, error.flagname.removeprefix(_FIELD))
        meant = _FIELD + error.flagname if _FIELD + error.flagname in values else error.flagname
        words_hint = f"Give {command.words} without a flag. " if command.words else ""
        hint = _hint(f"--{meant}", [f"--{key}" for key in values], words_hint)
        raise UserError(f"{name} has no flag --{error.flagname}. {hint}") from None

    given = {key.removeprefix(_FIELD): values[key].value for key in values if values[key].present}
    for key, flag in command.flags.items():
        if flag.repeats and "" in (given.get(key) or ()):
            raise UserError(f"Give --{key} with a value.")
        if not flag.repeats and (values[key].present > 1 or values[key].value == ""):
            raise UserError(f"Give --{key} once, with a value.")
    if words and not command.words:
        raise UserError(f"{name} does not take {words[0]!r}. Flags are written --name=value.")
    _require_flags(name, command, given)
    return {**given, "words": words} if command.words else given


def _define(values: flags.FlagValues, name: str, kind: type) -> None:
    if kind is bool:
        flags.DEFINE_boolean(name, None, "", flag_values=values)
        return
    if kind is list:
        flags.DEFINE_multi_string(name, None, "", flag_values=values)
        return
    parsers = {int: flags.IntegerParser, float: flags.FloatParser, tuple: _TupleParser}
    flags.DEFINE(parsers.get(kind, flags.ArgumentParser)(), name, None, "", flag_values=values)


def _read(values: flags.FlagValues, arguments: list[str], known_only: bool = False) -> list[str]:
    try:
        return values(["jaxleaf", *arguments], known_only=known_only)[1:]
    except flags.UnrecognizedFlagError:
        raise
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. `--help` shows what each flag takes.") from None


def _require_flags(name: str, command: Command, given: dict[str, Any]) -> None:
    for key in command.required:
        if key not in given:
            flag = command.flags[key]
            raise UserError(f"{name} needs --{key}={flag.value}. {flag.meaning}")


def _hint(word: str, choices: list[str], otherwise: str = "") -> str:
    close = difflib.get_close_matches(word, choices, n=1, cutoff=0.7)
    return f"Did you mean {close[0]}?" if close else f"{otherwise}`--help` lists the choices."
