"""Every use of Ray's private API. After an upgrade of Ray, tests/cluster/test_internals.py says which one broke."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import ray
import ray.data
from ray._private import auto_init_hook, ray_constants
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray.data._internal.execution.execution_callback import ExecutionCallback

MIN_EXECUTOR_STEP_S = 0.05


def on_node(node_id: str) -> dict[str, str]:
    """A label selector."""
    return {ray._raylet.RAY_NODE_ID_KEY: node_id}


def local_cpus() -> int:
    """As a new Ray would count them, within a container's limits."""
    return int(ray._private.utils.get_num_cpus())


def local_gpus() -> int:
    gpus = NvidiaGPUAcceleratorManager.get_current_node_num_accelerators()
    visible = NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids()
    return gpus if visible is None else min(gpus, len(visible))


def local_memory() -> int:
    return ray._common.utils.get_system_memory()


def session_folder() -> str:
    return ray._private.worker.global_worker.node.get_session_dir_path()


def temp_folder_option(folder: str) -> dict[str, str]:
    """For `ray.init`."""
    return {"_temp_dir": folder}


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray has read the variable for this on import, which is too early for us to set it."""
    ray_constants.ENABLE_RAY_CLUSTER, was_enabled = False, ray_constants.ENABLE_RAY_CLUSTER
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled


def forbid_auto_start(threads: set[threading.Thread]) -> None:
    """A call to a Ray that has been shut down starts a new one, with default settings. Deny that to these threads."""
    for_others = auto_init_hook.enable_auto_connect

    class UnlessForbidden:
        def __bool__(self) -> bool:
            return bool(for_others) and threading.current_thread() not in threads

    auto_init_hook.enable_auto_connect = UnlessForbidden()


def slow_down_executor(dataset: ray.data.Dataset) -> None:
    """While a slow consumer holds all tasks back, the executor has nothing to wait on, and would take a whole core."""
    dataset.context.custom_execution_callback_classes = [_NoBusyLoop]


class _NoBusyLoop(ExecutionCallback):
    _last_step = 0.0

    def on_execution_step(self, executor: object) -> None:
        time.sleep(max(0.0, self._last_step + MIN_EXECUTOR_STEP_S - time.monotonic()))
        self._last_step = time.monotonic()
