"""Runs commands as jobs under Ray's real autoscaler, and prints the GPUs that the cluster had during and after each.

Ray's test cluster stops every Ray process that it can see, so this must run in namespaces of its own.
"""

import json
import os
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import ray
import yaml
from ray.cluster_utils import FAKE_HEAD_NODE_ID, AutoscalingCluster

import yelp_ray
from yelp_ray.cluster import nodes, plan

store, data, folder = map(Path, sys.argv[1:])
node_types = {
    "gpu": {"resources": {"CPU": 10, "GPU": 8, "object_store_memory": 1 << 29}, "node_config": {}, "max_workers": 1}
}
(folder / "cluster.yaml").write_text(yaml.safe_dump({"max_workers": 1, "available_node_types": node_types}))
(folder / "space.yaml").write_text("seed: [3]\n")
os.environ[nodes.CONFIG_VARIABLE] = str(folder / "cluster.yaml")
nodes._is_on_network = lambda _: True


def on_the_cpu(method):
    """No device is behind the GPUs."""
    return lambda *arguments: replace(method(*arguments), device="cpu")


plan.Plan._on_gpus, plan.Plan.scoring = on_the_cpu(plan.Plan._on_gpus), on_the_cpu(plan.Plan.scoring)


def gpus():
    return sum(node["Resources"].get("GPU", 0) for node in ray.nodes() if node["Alive"])


def watched(job):
    before, seen = gpus(), []
    worker = threading.Thread(target=lambda: seen.append(job().as_dict()))
    worker.start()
    most = 0
    while worker.is_alive():
        worker.join(0.5)
        most = max(most, gpus())
    deadline = time.monotonic() + 90
    while gpus() and time.monotonic() < deadline:
        time.sleep(0.5)
    return {"gpus": [before, most, gpus()], "summary": seen[0]}


class Cluster(AutoscalingCluster):
    def _generate_config(self, head_resources, worker_node_types, **_):
        """By its own name, Ray's provider of local nodes needs an example file that the wheel lacks."""
        module = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
        provider = {"type": "external", "module": module, "use_node_id_as_ip": True, "disable_node_updaters": True}
        provider |= {"disable_launch_config_check": True, "launch_multiple": True, "head_node_id": FAKE_HEAD_NODE_ID}
        head = {"resources": head_resources, "node_config": {}, "max_workers": 0}
        commands = ["initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
        return {
            "cluster_name": "test",
            "provider": provider,
            "max_workers": 1,
            "idle_timeout_minutes": 0.1,
            "available_node_types": worker_node_types | {"ray.head.default": head},
            "head_node_type": "ray.head.default",
            "auth": {},
            "file_mounts": {},
            "cluster_synced_files": [],
            **{f"{name}_commands": [] for name in commands},
        }


Cluster({"CPU": 2, "object_store_memory": 1 << 28}, node_types, autoscaler_v2=True, enable_token_auth=False).start()
ray.init("auto", log_to_driver=False)
# No probe, so that a training worker is the first to want a Dataset.
settings = {"image_size": 32, "stages": [{"unfreeze": 0.1}], "photos_per_business": 1, "workers": 1, "score_workers": 1}
results = {
    "train": watched(lambda: yelp_ray.train(store, recipe="fast", settings=settings)),
    "tune": watched(lambda: yelp_ray.tune(store, recipe="fast", settings=settings, space=folder / "space.yaml")),
    "night": watched(lambda: yelp_ray.rescore(data, store)),
}
(folder / "results.json").write_text(json.dumps(results))
os._exit(0)  # the namespace ends all other processes
