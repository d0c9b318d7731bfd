"""Starting Ray from this process, without its log output. A private Ray is also closed to the network."""

import logging
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import ray

from yelp_ray.cluster import internals, reaper
from yelp_ray.common.errors import YelpRayError
from yelp_ray.common.progress import log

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
    # On one machine, preemption takes the driver too, so the watcher would only be one more process to start.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    # By default Ray kills a worker after 1 s idle, and the next epoch or stage then waits 2 s for a new one.
    "RAY_idle_worker_killing_time_threshold_ms": "60000",
}


@contextmanager
def private_cluster(verbose: bool, dashboard: bool) -> Iterator[None]:
    is_short_enough = len(tempfile.gettempdir()) <= MAX_TEMP_PATH
    folder = Path(tempfile.mkdtemp(prefix="yr-", dir=None if is_short_enough else "/tmp"))
    keep_logs = False
    command = [sys.executable, "-m", reaper.__name__, str(folder)]
    watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        with internals.loopback_only(), environment(_PRIVATE_ENVIRONMENT):
            with environment({"HOME": str(_make_home(folder)), **reaper.marks_for(str(folder))}):
                started = start_ray(
                    verbose,
                    address="local",
                    include_dashboard=dashboard,
                    dashboard_host="127.0.0.1",
                    object_store_memory=_object_store_bytes(),
                    **internals.temp_folder_option(str(folder)),
                )
            if dashboard:
                # Only this user can enter the folder, while a log may be read by anyone.
                (folder / "token").write_text(_PRIVATE_ENVIRONMENT["RAY_AUTH_TOKEN"])
                log.info(
                    "Ray's dashboard is at http://%s, and its token in %s", started.dashboard_url, folder / "token"
                )
            yield
    except Exception as error:
        keep_logs = not isinstance(error, YelpRayError | OSError)
        raise
    finally:
        # Ray's shutdown does not wait for workers, and one in the middle of a long call would outlive us.
        ray.shutdown()
        reaper.kill_marked(str(folder))
        watchdog.kill()
        watchdog.communicate()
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
    """Keep the object store small: Ray Data fills whatever it is given, and every stage here streams."""
    return min(internals.local_memory() // 4, MAX_OBJECT_STORE_BYTES_PER_CPU * internals.local_cpus())


def start_ray(verbose: bool, **options: Any) -> Any:
    if verbose:
        return ray.init(**options)
    # Ray's core prints even warnings as errors, unless the user sets its level.
    level = {_CORE_LOG_LEVEL: os.environ.get(_CORE_LOG_LEVEL, "fatal")}
    standard_error = os.dup(2)
    try:
        with environment(level), Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)  # Ray would announce that log level on standard error
            return ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
