"""Failures that users are meant to read."""


class YelpRayError(Exception):
    """A failure whose message says it all, so that no traceback is needed."""

    exit_status = 1


class InputError(YelpRayError):
    """Bad input or usage. The message names the cause and the cure."""

    exit_status = 2


class ConflictError(YelpRayError):
    """Another run committed to the same table first."""
