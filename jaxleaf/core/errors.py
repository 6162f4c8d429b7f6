"""The error for what a user can put right."""


class UserError(Exception):
    """Names a cause and its fix. The command prints it without a traceback and exits with 2."""


class DamagedFileError(UserError, ValueError):
    """A file that jaxleaf wrote can no longer be parsed."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the work. The message says what was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
