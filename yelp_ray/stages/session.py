"""Reaching Ray: the cluster that we were given, or a private one that starts when a stage first needs it."""

import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
from ray._private import ray_constants

from yelp_ray.errors import InputError, YelpRayError
from yelp_ray.progress import log

MAX_OBJECT_STORE_BYTES_PER_CPU = 1 << 30
# Unix sockets under Ray's folder have a short limit on their path.
MAX_TEMP_PATH = 24

_CORE_LOG_LEVEL = "RAY_BACKEND_LOG_LEVEL"
_PRIVATE_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on 127.0.0.1 on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if psutil.MACOS else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    # One machine is never preempted apart from its driver, and the watcher is one more process to start.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}

_open_sessions: list[ExitStack] = []


def uses_given_cluster() -> bool:
    """Ray jobs have RAY_ADDRESS set too."""
    return ray.is_initialized() or os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def session() -> Iterator[None]:
    """Whatever `connect` starts inside the outermost session ends with it."""
    with ExitStack() as stack:
        _open_sessions.append(stack)
        stack.callback(_open_sessions.pop)
        try:
            yield
        except Exception as error:
            if (ours := _our_cause(error)) not in (None, error):
                raise ours from None
            raise


def _our_cause(error: BaseException | None) -> Any:
    """Ray wraps what a worker raises in layers of tracebacks. Our own errors need none."""
    while error is not None and type(error).__module__ != YelpRayError.__module__:
        error = getattr(error, "cause", None) or error.__cause__
    return error


def connect() -> None:
    if not ray.is_initialized():
        cluster = _given_cluster() if uses_given_cluster() else _private_cluster()
        # Ray's core prints even its warnings as errors. Set the variable yourself to see them.
        _open_sessions[0].enter_context(_environment({_CORE_LOG_LEVEL: os.environ.get(_CORE_LOG_LEVEL, "fatal")}))
        _open_sessions[0].enter_context(cluster)


@contextmanager
def _given_cluster() -> Iterator[None]:
    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise InputError(f"RAY_ADDRESS={address} is for clients. Use `ray job submit`, or run on the head node.")
    try:
        ray.init(log_to_driver=False, logging_level=logging.ERROR)
    except ConnectionError as error:
        raise InputError(f"No Ray cluster answers at RAY_ADDRESS={address}. Start it, or unset that.") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _private_cluster() -> Iterator[None]:
    fits = len(tempfile.gettempdir()) <= MAX_TEMP_PATH
    folder = Path(tempfile.mkdtemp(prefix="yr-", dir=None if fits else "/tmp"))
    ray_constants.ENABLE_RAY_CLUSTER, was_enabled = False, ray_constants.ENABLE_RAY_CLUSTER
    keep_logs = False
    try:
        with _environment(_PRIVATE_ENVIRONMENT):
            with _environment({"HOME": str(_make_home(folder))}):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    object_store_memory=_object_store_bytes(),
                    _temp_dir=str(folder),
                )
            yield
    except Exception as error:
        keep_logs = not isinstance(error, YelpRayError)
        raise
    finally:
        _stop_ray(folder)
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled
        if keep_logs:
            log.error("Ray's logs are in %s", folder / "session_latest" / "logs")
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _make_home(folder: Path) -> Path:
    """A home folder for Ray's processes. Without this one file in it, they query cloud metadata addresses."""
    home = folder / "home"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for needed in (".aws", ".local"):  # credentials, and packages installed with --user
        if (real := Path.home() / needed).exists():
            (home / needed).symlink_to(real)
    return home


def _object_store_bytes() -> int:
    """Ray Data fills whatever it is given, and every stage here streams."""
    memory = ray._common.utils.get_system_memory()
    return min(memory // 4, MAX_OBJECT_STORE_BYTES_PER_CPU * ray._private.utils.get_num_cpus())


def _stop_ray(folder: Path) -> None:
    """Ray's shutdown does not wait for workers, and one in the middle of a long call would outlive us."""
    ours = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if str(folder) in " ".join(child.cmdline()):
                ours += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in ours:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)
