"""Connecting to Ray: the cluster that we were given, or a private one that starts when a stage first needs it."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import ray

from yelp_ray.cluster import internals
from yelp_ray.cluster.private_ray import private_cluster, start_ray
from yelp_ray.common.errors import InputError, our_cause
from yelp_ray.common.progress import log


@dataclass
class _Session:
    cleanup: ExitStack
    verbose: bool
    has_connected: bool = False
    """False if Ray was running already, as in a notebook. Its logging is then left alone."""


_open_sessions: list[_Session] = []


def uses_given_cluster() -> bool:
    """True inside a Ray job too, since jobs have RAY_ADDRESS set."""
    return ray.is_initialized() or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def session(verbose: bool = False, dashboard: bool = False) -> Iterator[None]:
    """A connection or private Ray that `connect` starts lasts until the outermost session ends."""
    with ExitStack() as cleanup:
        _open_sessions.append(_Session(cleanup, verbose))
        cleanup.callback(_open_sessions.pop)
        if dashboard and uses_given_cluster():
            log.info("--dashboard starts none, as the cluster has its own")
        elif dashboard:
            connect(dashboard=True)
        try:
            yield
        except Exception as error:
            if (ours := our_cause(error)) is not error:
                raise ours from None
            raise


def connect(dashboard: bool = False) -> None:
    if ray.is_initialized():
        return
    outermost, threads_before = _open_sessions[0], set(threading.enumerate())
    _restore_level_later(logging.getLogger("ray"))
    cluster = (
        _given_cluster(outermost.verbose) if uses_given_cluster() else private_cluster(outermost.verbose, dashboard)
    )
    outermost.cleanup.enter_context(cluster)
    outermost.has_connected = True

    def on_exit(error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:  # one of our threads may then outlive our Ray
            internals.forbid_auto_start(set(threading.enumerate()) - threads_before)

    outermost.cleanup.push(on_exit)


def quieten(library: str) -> None:
    """Hide the logs of one of Ray's libraries until the session ends. Its failures arrive as exceptions."""
    logger = logging.getLogger(library)
    if _open_sessions and _open_sessions[0].has_connected and not _open_sessions[0].verbose:
        _restore_level_later(logger)
        logger.setLevel(logging.CRITICAL)


def _restore_level_later(logger: logging.Logger) -> None:
    _open_sessions[0].cleanup.callback(logger.setLevel, logger.level)


@contextmanager
def _given_cluster(verbose: bool) -> Iterator[None]:
    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise InputError(f"RAY_ADDRESS={address} is for clients. Use `ray job submit`, or run on the head node.")
    try:
        start_ray(verbose)
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at RAY_ADDRESS={address}. Start it, or unset it.") from error
    try:
        yield
    finally:
        ray.shutdown()
