"""Loading, changing and checking configs."""

import difflib
import os
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from jaxleaf.core.errors import UserError
from jaxleaf.core.fields import FIELDS

ConfigSource: TypeAlias = str | os.PathLike[str] | ConfigDict

TOP_LEVEL = {name.partition(".")[0] for name in FIELDS}  # any other name there is a network's

_TYPE_NAMES = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    tuple: "a tuple such as (16,32)",
}


def default_config() -> ConfigDict:
    """Returns every field at its default, for a config file to change."""
    config = ConfigDict()
    for name, field in FIELDS.items():
        section, _, key = name.rpartition(".")
        if section and section not in config:
            config[section] = ConfigDict()
        (config[section] if section else config)[key] = field.default
    return config


def check_variant(variant: str, *known: str) -> None:
    """Checks the text after the colon of `--config=FILE:paper`, for a config file."""
    if variant and variant not in known:
        choices = "".join(f":{name}, or " for name in known)
        raise UserError(f"This config has no variant {variant!r}. Use {choices}none.")


def bundled_configs() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds the configs inside the package, a checkout beside it.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def find_config(name: str) -> tuple[Path, str]:
    """Returns the file and the variant that `hores`, `hores:paper` or `FILE.py:paper` names."""
    stem, colon, variant = name.rpartition(":")
    if not colon or Path(name).is_file():
        stem, variant = name, ""
    bundled = bundled_configs()
    path = bundled.get(stem, Path(stem).expanduser())
    if not path.is_file() or path.suffix != ".py":
        raise UserError(f"There is no config {stem!r}. Give a .py file, or {', '.join(bundled)}.")
    return path, variant


def load_config(source: ConfigSource, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Returns a checked, locked copy of a config, with fields such as `data.split_by` changed."""
    if not isinstance(source, ConfigDict):
        source = _run_config_file(*find_config(os.fspath(source)))
    config = ConfigDict(source.to_dict())
    for name, value in (overrides or {}).items():
        require_field(config, name)
        value = value.item() if getattr(value, "ndim", None) == 0 else value  # NumPy's numbers
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        _check_type(name, value, config[name])
        config.update_from_flattened_dict({name: value})
    _check_config(config)
    return config.lock()


def _run_config_file(path: Path, variant: str) -> ConfigDict:
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config(variant) if variant else get_config()
    except UserError:
        raise
    except Exception as error:  # the file is the user's own code, so anything may go wrong in it
        raise UserError(f"get_config() of {path} failed: {error!r}. Mend the file.") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config() of {path} must return a ConfigDict.")
    return config


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each dotted field name with its value."""
    for key, value in config.items():
        if isinstance(value, ConfigDict | dict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def require_field(config: ConfigDict, name: str) -> None:
    names = dict(flatten(config))
    if name not in names:
        raise _no_such_field(name, list(names))


def _no_such_field(name: str, names: list[str]) -> UserError:
    close = [known for known in names if name in known.split(".")]
    close += difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "`train --help` lists the fields."
    return UserError(f"The config has no field {name!r}. {hint}")


def _check_type(name: str, value: Any, example: Any) -> None:
    if type(value) is not type(example) and (type(value), type(example)) != (int, float):
        wanted = _TYPE_NAMES.get(type(example), type(example).__name__)
        raise UserError(f"config.{name} must be {wanted}, not {value!r}.")


def _check_config(config: ConfigDict) -> None:
    values = dict(flatten(config))
    for name, field in FIELDS.items():
        if name not in values:
            raise UserError(
                f"The config lacks {name!r}. Start it from jaxleaf.core.config.default_config()."
            )
        _check_type(name, values[name], field.default)
        if not field.rule.holds(values[name]):
            raise UserError(f"config.{name} must be {field.rule.wanted}, not {values[name]!r}.")
    for name in sorted(values.keys() - FIELDS.keys()):
        if "." not in name or name.partition(".")[0] in TOP_LEVEL:
            raise _no_such_field(name, list(FIELDS))


def network_options(config: ConfigDict) -> dict[str, Any]:
    """Returns the section named for the config's network."""
    return config.to_dict().get(config.network, {})
