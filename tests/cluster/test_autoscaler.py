import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import add_photo, copy_source, unshare

SUPPORT = Path(__file__).parents[1] / "support"


@pytest.mark.ray
def test_train_tune_and_a_night_each_start_the_gpu_node_and_let_it_go(frozen_run, synthetic, tmp_path):
    store = shutil.copytree(frozen_run.store, tmp_path / "store")
    add_photo(data := copy_source(synthetic, tmp_path / "data"), "new", "new")
    isolated = [
        *unshare("net"),
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        sys.executable,
        SUPPORT / "isolated_run.py",
    ]
    with tempfile.TemporaryDirectory(dir="/tmp") as ray_folder:
        environment = os.environ | {
            "RAY_TMPDIR": ray_folder,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }
        command = [*isolated, sys.executable, SUPPORT / "autoscaled.py", store, data, tmp_path]
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)

    assert json.loads(result.stdout)["status"] == 0, result.stderr[-5000:]
    jobs = json.loads((tmp_path / "results.json").read_text())
    assert {name: job["gpus"] for name, job in jobs.items()} == dict.fromkeys(("train", "tune", "night"), [0, 8, 0])  # noqa: RUF024
    assert jobs["train"]["summary"]["trained"] and jobs["tune"]["summary"]["trials_run"] == 1
    assert jobs["night"]["summary"]["photos_scored"] == 1
