"""Failures that users are meant to read."""

import os
from typing import Any

_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "RAY_AUTH_TOKEN")


class YelpRayError(Exception):
    """A failure whose message says it all, so that no traceback is needed."""

    exit_status = 1


class InputError(YelpRayError):
    """Bad input or usage. The message names the cause and the cure."""

    exit_status = 2


class DivergenceError(InputError):
    """The loss is no longer a number."""


class ConflictError(YelpRayError):
    """Another run committed to the same table first."""


class MissingPhotosError(YelpRayError):
    """A table of photos or of scores lacks some that were asked for."""

    def __init__(self, count: int, table: str) -> None:
        super().__init__(count, table)
        self.count, self.table = count, table

    def __str__(self) -> str:
        return f"{self.count:,} photos are no longer in {self.table}. Run ingest again."


def our_cause(error: BaseException) -> BaseException:
    """Ray wraps what a worker raises in layers of tracebacks. Our own errors, and the system's, need none."""
    cause: Any = error
    while cause is not None:
        if type(cause).__module__ == __name__ or (type(cause).__module__ == "builtins" and isinstance(cause, OSError)):
            return cause
        cause = getattr(cause, "cause", None) or cause.__cause__
    return error


def message_of(error: BaseException) -> str:
    cause = our_cause(error)
    return without_secrets(str(cause) if isinstance(cause, YelpRayError) else f"{type(cause).__name__}: {cause}")


def without_secrets(text: str) -> str:
    """S3 servers quote parts of a request in their errors."""
    for name in _SECRET_VARIABLES:
        if secret := os.environ.get(name):
            text = text.replace(secret, f"<{name}>")
    return text
