"""Running the loop on Ray Train workers, and bringing its progress back."""

import re
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import ray
from ray.exceptions import RayActorError

from yelp_ray.cluster.datasets import start_data_actors_here
from yelp_ray.cluster.events import open_event_queue
from yelp_ray.cluster.nodes import NODE_START_TIMEOUT_S
from yelp_ray.cluster.plan import Placement
from yelp_ray.cluster.session import quieten
from yelp_ray.common.errors import YelpRayError
from yelp_ray.common.progress import log, track
from yelp_ray.train.job import TrainingJob

WORKER_FAILURES = 3
SCHEDULING_ATTEMPTS = NODE_START_TIMEOUT_S // 60  # Ray Train waits a minute for its workers in each

# glibc hands large blocks back to the kernel, and a CPU step then spends a third of its time in page faults.
KEEP_FREED_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 33)}

Event = int | dict[str, Any]
"""A count of photos done, or the metrics of a finished epoch."""


def prepare_cluster(placement: Placement) -> None:
    placement.wait_for_room()
    if len(ray.nodes()) > 1:
        start_data_actors_here()


def dashboard_name(kind: str, subject: str) -> str:
    """Each attempt gets its own, since the loop resumes from its checkpoint and not through Ray."""
    return f"yelp-ray-{kind}-{re.sub(r'[^A-Za-z0-9_.-]', '_', subject)}-{uuid.uuid4().hex[:8]}"


def train_with_progress(job: TrainingJob, on_epoch: Callable[[dict[str, Any]], None]) -> None:
    prepare_cluster(job.placement)
    log.info("train: %s on %s, in batches of %d", job.training.backbone[0], job.placement, job.batch_size)
    with track("train", job.photo_passes) as advance:
        for event in train_on_workers(job):
            if isinstance(event, int):
                advance(event)
            else:
                on_epoch(event)
                log.info("train: epoch %d/%d %s", event["epoch"], len(job.epochs), _describe_epoch(event))
    record = job.files.record.read_json()
    if record["kept_epoch"] < len(job.epochs):
        reason = "training diverged after it" if record["diverged"] else "dev does not show later ones to be better"
        log.info("train: keeping epoch %d, as %s", record["kept_epoch"], reason)


def _describe_epoch(figures: dict[str, Any]) -> str:
    text = "{kind}: loss {loss:.3f}, dev loss {dev_loss:.3f}, "
    text += "dev F1 {photo_f1:.3f} by photo and {business_f1:.3f} by business"
    if "photos_per_s" in figures:  # a probe epoch has no throughput, as it runs no network
        text += ", {photos_per_s:,.0f} photos/s, {data_wait_share:.0%} waiting for data"
    return text.format(kind="head" if figures["frozen"] else "fine-tuning", **figures)


def train_on_workers(job: TrainingJob) -> Iterator[Event]:
    from ray.train import FailureConfig, RunConfig, ScalingConfig  # slow to import, and a frozen run needs none
    from ray.train.torch import TorchTrainer

    from yelp_ray.cluster.process_group import BoundTorchConfig

    quieten("ray.train")
    placement, folder = job.placement, job.files.folder
    with open_event_queue() as events:
        trainer = TorchTrainer(
            _work,
            train_loop_config={"job": ray.put(job), "events": events},
            torch_config=BoundTorchConfig(backend="nccl" if placement.device == "cuda" else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=placement.workers,
                use_gpu=bool(placement.gpus),
                resources_per_worker=placement.resources,
            ),
            run_config=RunConfig(
                name=dashboard_name("train", job.training.backbone[0]),
                storage_path=folder.path,
                storage_filesystem=folder.filesystem,
                failure_config=FailureConfig(WORKER_FAILURES, controller_failure_limit=SCHEDULING_ATTEMPTS),
                worker_runtime_env={"env_vars": KEEP_FREED_MEMORY},
            ),
        )
        for event in events.during(trainer.fit):
            if isinstance(event, YelpRayError):
                raise event
            yield event


def _work(config: dict[str, Any]) -> None:
    job, events = ray.get(config["job"]), config["events"]
    try:
        events.put(0)
    except RayActorError:
        return  # Ray has restarted a run whose driver has exited
    if job.files.record.exists():
        return  # Ray has restarted a run that lost a worker just after it finished

    from ray import train

    from yelp_ray.train.loop import Loop

    rank = train.get_context().get_world_rank()
    try:
        for figures in Loop(job, rank, events.put).run():
            train.report(figures)
            if rank == 0:
                events.put(figures)
    except YelpRayError as error:
        events.put(error)  # not raised, since Ray would retry and hit the same error
