"""Runs the stages' own wiring on a Ray that declares eight GPUs, and prints which GPU each worker got.

There is no device behind them, so the work itself is replaced, and only the placement is real.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import ray

from yelp_ray.cluster.plan import make_plan
from yelp_ray.recipes import load_recipe
from yelp_ray.score import stage as score
from yelp_ray.store.store import Store
from yelp_ray.train import launch as trainer
from yelp_ray.train.data import TrainingData
from yelp_ray.train.networks import NetworkMaker
from yelp_ray.tune import trials

store, marks = Store.open(sys.argv[1]), Path(sys.argv[2])


def meet(stage):
    """Note this worker's GPU, and wait until eight workers hold one at the same time."""
    (marks / f"{stage}-{'+'.join(map(str, ray.get_gpu_ids()))}").touch()
    deadline = time.monotonic() + 300
    while len(list(marks.glob(f"{stage}-*"))) < 8:
        assert time.monotonic() < deadline
        time.sleep(0.2)


class Scorer:
    def __init__(self, *_):
        meet("score")

    def __call__(self, locations):
        return {"photo": locations["photo"].to_numpy(object)}


ray.init(
    address="local", num_cpus=10, num_gpus=8, include_dashboard=False, log_to_driver=False, object_store_memory=1 << 29
)
recipe, data = load_recipe("fast", {"image_size": 96, "stages": [{"unfreeze": 1}]}), TrainingData.of(store.catalog())
plan = make_plan(recipe)
job = NetworkMaker(store, data, plan).job(recipe, recipe.training_runs()[0], replace(plan.training(), device="cpu"))

score.Scorer, score.GPU_TASK_PHOTOS = Scorer, (4, 4)
scored = score.scoring_dataset(
    job.photos_folder, None, data.locations.head(128), store.model().network, plan.scoring(), 256
).take_all()

trainer._work = lambda _: meet("train")
list(trainer.train_on_workers(job))

trials._run_trial = lambda config, jobs, events: meet("tune")
at_once, placement = plan.trials(8)
folder = store.work_folder("search")
pending = [(trials.Trial({"seed": n}, recipe, job.files, folder / f"{n}.json"), job) for n in range(8)]
trials.run_trials(pending, [], placement, at_once, folder)
print(json.dumps({"scored": len(scored), "plan": plan.describe(8)}))
