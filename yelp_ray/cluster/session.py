"""Connecting to Ray: the cluster that we were given, or a private one that starts when a stage first needs it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import ray
from ray._private import auto_init_hook

from yelp_ray.cluster.private_ray import private_cluster, start_ray
from yelp_ray.common.errors import InputError, our_cause

_open_sessions: list[ExitStack] = []


def uses_given_cluster() -> bool:
    """True inside a Ray job too, since jobs have RAY_ADDRESS set."""
    return ray.is_initialized() or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def session() -> Iterator[None]:
    """A connection or private Ray that `connect` starts lasts until the outermost session ends."""
    with ExitStack() as stack:
        _open_sessions.append(stack)
        stack.callback(_open_sessions.pop)
        try:
            yield
        except Exception as error:
            if (ours := our_cause(error)) is not error:
                raise ours from None
            raise


def connect() -> None:
    if not ray.is_initialized():
        _open_sessions[0].enter_context(_given_cluster() if uses_given_cluster() else private_cluster())
        _open_sessions[0].push(_forbid_restart)


def _forbid_restart(error_type: type[BaseException] | None, *_: object) -> None:
    """After an error a thread may outlive our Ray, and its next call would auto-start one with default settings."""
    if error_type:
        auto_init_hook.enable_auto_connect = False


@contextmanager
def _given_cluster() -> Iterator[None]:
    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise InputError(f"RAY_ADDRESS={address} is for clients. Use `ray job submit`, or run on the head node.")
    try:
        start_ray()
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at RAY_ADDRESS={address}. Start it, or unset it.") from error
    try:
        yield
    finally:
        ray.shutdown()
