import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

import yelp_ray
from yelp_ray.cluster import nodes
from yelp_ray.cluster.nodes import Node
from yelp_ray.cluster.plan import Placement, Plan, make_plan
from yelp_ray.common.errors import InputError, YelpRayError
from yelp_ray.recipes import load_resources

CLUSTER_YAML = Path(__file__).parents[2] / "cluster.yaml"


def plan_for(*machines, **settings):
    return Plan(tuple(Node(*machine) for machine in machines), load_resources(settings))


def test_cpu_plans():
    plan = plan_for((2, 0), (16, 0), (16, 0))
    assert plan.training() == Placement(2, 16, 0, "cpu")
    assert plan.scoring() == Placement(34, 1, 0, "cpu")
    assert plan.trials(8) == (8, Placement(1, 4, 0, "cpu"))
    assert plan_for((3, 0), (3, 0), workers=4).training() == Placement(4, 1, 0, "cpu")
    assert plan_for((3, 0), (3, 0), workers=4).trials(8) == (1, Placement(4, 1, 0, "cpu"))


def test_gpu_plans():
    machines = (4, 0), (96, 8)
    assert plan_for(*machines).training() == Placement(8, 0, 1, "cuda", 92)
    assert plan_for(*machines).scoring() == Placement(8, 12, 1, "cuda", 96)
    assert plan_for(*machines, score_workers=2).scoring() == Placement(2, 48, 1, "cuda", 96)
    assert plan_for(*machines, workers=2).trials(16) == (4, Placement(2, 0, 1, "cuda", 23))
    assert plan_for(*machines, gpus=0).training() == Placement(1, 96, 0, "cpu")


@pytest.mark.parametrize("settings", [{"gpus": 9}, {"workers": 9}, {"score_workers": 9}, {"gpus": 0, "workers": 17}])
def test_a_plan_that_could_never_start_is_refused(settings):
    with pytest.raises(InputError, match="but there are"):
        plan_for((16, 8), **settings)


def test_rays_launcher_accepts_cluster_yaml():
    config = prepare_config(yaml.safe_load(CLUSTER_YAML.read_text()))
    validate_config(config)
    # Left to itself, the launcher would install a nightly Ray over the pinned one.
    assert not [command for command in config["head_setup_commands"] if "ray-wheels" in command]


def test_a_gpu_node_that_has_not_started_is_planned_for_and_awaited(cluster, store, monkeypatch):
    monkeypatch.setenv(nodes.CONFIG_VARIABLE, str(CLUSTER_YAML))
    monkeypatch.setattr(nodes, "NODE_START_TIMEOUT_S", 1)
    monkeypatch.setattr(nodes, "_is_on_network", lambda _: False)
    plan = yelp_ray.status(store).plan
    assert plan["gpus"] == 8 and plan["train"].startswith("8 x 1 GPU") and plan["tune"].startswith("8 trials at once")
    with pytest.raises(YelpRayError, match="did not grow"):
        make_plan(load_resources()).training().wait_for_room()
    with pytest.raises(InputError, match="nodes that start later cannot see"):
        yelp_ray.score(store)


def test_a_lone_head_on_kubernetes_does_not_fall_back_to_its_cpus(cluster, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr(nodes, "_alive", lambda: {"head": Node(4, 0)})
    with pytest.raises(InputError, match="--set gpus=0"):
        make_plan(load_resources())
    assert make_plan(load_resources({"gpus": 0})).training().cpus == 4


def test_each_stage_takes_all_of_eight_logical_gpus(store, tmp_path):
    (marks := tmp_path / "marks").mkdir()
    script = Path(__file__).parents[1] / "support/eight_gpus.py"
    result = subprocess.run([sys.executable, script, store, marks], capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr[-3000:]
    assert json.loads(result.stdout.splitlines()[-1])["scored"] == 128
    assert {mark.name for mark in marks.iterdir()} == {
        f"{s}-{gpu}" for s in ("train", "score", "tune") for gpu in range(8)
    }
