"""Each test names a private part of Ray that yelp_ray/cluster/internals.py relies on."""

import inspect
import logging
import os
import re
import threading
from pathlib import Path

import pandas as pd
import psutil
import pytest
import ray
import ray.data
from helpers import add_photo, copy_source

import yelp_ray
from yelp_ray.cluster import internals, session
from yelp_ray.cluster.datasets import dataset_of
from yelp_ray.common.errors import InputError

REAL_INIT = ray.init


def test_no_other_module_uses_a_private_part_of_ray():
    files = Path(yelp_ray.__file__).parent.rglob("*.py")
    assert [file.name for file in files if re.search(r"\bray[.\w]*\._[a-z]|_temp_dir", file.read_text())] == [
        "internals.py"
    ]


def test_ray_still_counts_the_local_machine(monkeypatch):
    assert (
        1 <= internals.local_cpus() <= os.cpu_count() and 0 < internals.local_memory() <= psutil.virtual_memory().total
    )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert internals.local_gpus() == 0


def test_a_constant_still_keeps_ray_on_loopback():
    with internals.loopback_only():
        assert ray._private.services.get_node_ip_address() == "127.0.0.1"
    assert all(name in inspect.getsource(REAL_INIT) for name in internals.temp_folder_option(""))


def test_auto_start_can_still_be_denied_to_some_threads_alone(monkeypatch):
    hook, starts = ray._private.auto_init_hook, []
    monkeypatch.setattr(hook, "enable_auto_connect", True)
    monkeypatch.setattr(ray, "init", lambda: starts.append(threading.current_thread()))
    internals.forbid_auto_start({stale := threading.Thread(target=hook.auto_init_ray)})
    stale.start()
    stale.join()
    hook.auto_init_ray()
    assert starts == [threading.current_thread()]


def test_a_label_still_pins_a_task_to_a_node_whose_session_folder_is_found(cluster):
    here = internals.on_node(ray.get_runtime_context().get_node_id())
    assert Path(
        ray.get(ray.remote(internals.session_folder).options(label_selector=here).remote(), timeout=60)
    ).is_dir()


def test_the_executor_still_calls_back_after_each_step(cluster, monkeypatch):
    steps = []
    monkeypatch.setattr(internals._NoBusyLoop, "on_execution_step", lambda *_: steps.append(1))
    dataset = dataset_of("test", [pd.DataFrame({"row": [1]})]).map_batches(lambda rows: rows)
    internals.slow_down_executor(dataset)
    assert dataset.take_all() == [{"row": 1}] and steps


def test_a_notebooks_own_ray_keeps_its_logging_and_settings(cluster, frozen_store, synthetic, tmp_path, monkeypatch):
    def state():
        levels = [logging.getLogger(name).level for name in ("ray", "ray.data", "ray.train", "ray.tune")]
        context = ray.data.DataContext.get_current()
        return (
            levels,
            context.enable_progress_bars,
            context.target_max_block_size,
            dict(os.environ),
            ray.is_initialized(),
        )

    monkeypatch.setattr(session, "_open_sessions", [])  # as if this Ray were not ours
    monkeypatch.setattr(logging.getLogger("ray.data"), "level", logging.WARNING)
    add_photo(data := copy_source(synthetic, tmp_path / "data"), "cut", "new", content=b"x")
    before = state()
    with pytest.raises(InputError, match="cannot be read"):
        yelp_ray.rescore(data, frozen_store, max_rejected_share=0)
    assert state() == before and ray._private.auto_init_hook.enable_auto_connect
