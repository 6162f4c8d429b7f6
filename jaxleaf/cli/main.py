"""The entry point: results to standard output, and failures as one message."""

import atexit
import gc
import io
import os
import signal
import sys
from types import FrameType

from jaxleaf import __version__
from jaxleaf.cli.arguments import parse, split_command
from jaxleaf.cli.commands import COMMANDS
from jaxleaf.cli.usage import command_help, overview
from jaxleaf.core.errors import Interrupted, UserError

# pathlib raises these two as a bare RuntimeError.
_PATH_FAULTS = {
    "Could not determine home directory": "Write ~/name for a path in yours, or else ./~name.",
    "Symlink loop": "Remove that link, or give another path.",
}


def main() -> None:
    # Importing and tracing make millions of objects, which the default rate looks over too often.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin on our cores
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # any file name prints
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Carries out a command line, and returns its exit status."""
    try:
        if result := str(_result(arguments)):
            print(result, flush=True)
    except BrokenPipeError:  # the reader, `head` say, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"error: {error}. Check the path, its permissions and the disk.", file=sys.stderr)
        return 2
    except RuntimeError as error:
        advice = [fix for words, fix in _PATH_FAULTS.items() if str(error).startswith(words)]
        if not advice:
            raise
        print(f"error: {str(error).rstrip('.')}. {advice[0]}", file=sys.stderr)
        return 2
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return 128 + stop.signal_number
    return 0


def _result(arguments: list[str]) -> object:
    if arguments == ["--version"]:
        return f"jaxleaf {__version__}"
    if not arguments or {"--help", "-h", "--helpfull"} & set(arguments) or arguments[0] == "help":
        named = [word for word in arguments if word in COMMANDS]
        named += ["train" for word in arguments if word.startswith("--config")]
        return command_help(named[0]) if named else overview()
    name, rest = split_command(arguments)
    return COMMANDS[name].run(**parse(name, rest))


def _stop(number: int, _: FrameType | None) -> None:
    """Ends the process at once: every file is written so that a kill loses nothing.

    An exception would not do. It is swallowed if it happens to rise in one of JAX's callbacks.
    The training loop replaces this handler, to save first.
    """
    os.write(sys.stderr.fileno(), b"\nStopped.\n")
    os._exit(128 + number)
