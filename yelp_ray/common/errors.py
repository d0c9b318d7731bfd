"""Failures that users are meant to read."""

import os
from typing import Any

_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "RAY_AUTH_TOKEN")


class YelpRayError(Exception):
    """A failure whose message is enough, so that no traceback is shown."""

    exit_status = 1


class InputError(YelpRayError):
    """Bad input or usage. The message names the cause and how to fix it."""

    exit_status = 2


class MissingHeaderError(InputError):
    """A table or sheet does not name the columns that are needed."""


class DivergenceError(InputError):
    """The loss is NaN or infinite."""


class ConflictError(YelpRayError):
    """Another run committed to the same table first."""


class DamagedStoreError(YelpRayError):
    """A file of a store or model is missing or unreadable. The message names it and the cure."""


class MissingPhotosError(DamagedStoreError):
    """A table of photos or of scores lacks some that were asked for."""

    def __init__(self, count: int, table: str) -> None:
        super().__init__(count, table)
        self.count, self.table = count, table

    def __str__(self) -> str:
        return f"{self.count:,} photos are no longer in {self.table}. Run `yelp-ray ingest DATA` to read them again."


def our_cause(error: BaseException) -> BaseException:
    """Unwrap our own error or an OS error from Ray's layers of tracebacks. Return any other error as it is."""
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
    """Redact credentials, since S3 servers quote parts of a request in their errors."""
    for name in _SECRET_VARIABLES:
        if secret := os.environ.get(name):
            text = text.replace(secret, f"<{name}>")
    return text
