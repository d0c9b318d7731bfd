"""How many workers each stage gets, and on what, from the resources that the cluster has or may grow to."""

from dataclasses import dataclass, replace
from typing import Any

from yelp_ray.cluster.nodes import CONFIG_VARIABLE, Node, find_nodes, may_hide_gpus, wait_for_room
from yelp_ray.common.errors import InputError
from yelp_ray.recipes.schema import Resources


@dataclass(frozen=True)
class Placement:
    """`workers` processes, each of which reserves `cpus` and `gpus`."""

    workers: int
    cpus: int
    gpus: int
    device: str
    decoders: int = 0
    """The total number of cores that decode photos for the GPU workers."""

    @property
    def threads(self) -> int:
        return max(self.cpus, 1)

    @property
    def resources(self) -> dict[str, float]:
        return {name: amount for name, amount in (("CPU", self.cpus), ("GPU", self.gpus)) if amount}

    def wait_for_room(self) -> None:
        wait_for_room([self.resources] * self.workers)

    def __str__(self) -> str:
        if self.gpus:
            return f"{self.workers} x 1 GPU, decoding on {self.decoders} CPU" + "s" * (self.decoders > 1)
        return f"{self.workers} x {self.cpus} CPU" + "s" * (self.cpus > 1)


@dataclass(frozen=True)
class Plan:
    nodes: tuple[Node, ...]
    asked: Resources

    def __post_init__(self) -> None:
        available = sum(node.gpus for node in self.nodes)
        if self.gpus > available:
            raise InputError(f"gpus={self.gpus} was asked for, but there are {available}. Lower it or leave it out.")
        if not self.cpus:
            raise InputError("The Ray cluster has no CPUs to run on. Add a worker node.")
        limit, unit = (self.gpus, "GPUs") if self.gpus else (self.cpus, "CPUs")
        for key in ("workers", "score_workers"):
            if (workers := getattr(self.asked, key) or 0) > limit:
                raise InputError(f"{key}={workers} needs {workers} {unit}, but there are {limit}. Lower it.")

    @property
    def cpus(self) -> int:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> int:
        return sum(node.gpus for node in self.nodes) if self.asked.gpus is None else self.asked.gpus

    def training(self) -> Placement:
        """A worker for each GPU. Without GPUs, one for each of the largest nodes."""
        if self.gpus:
            return self._on_gpus(self.asked.workers or self.gpus)
        largest = max(node.cpus for node in self.nodes)
        workers = self.asked.workers or sum(node.cpus == largest for node in self.nodes)
        return Placement(workers, self._cpus_each(workers), 0, "cpu")

    def scoring(self) -> Placement:
        """An actor for each GPU, with its share of that node's cores. Without GPUs, one for each core."""
        if self.gpus:
            workers = self.asked.score_workers or self.gpus
            cores = min(node.cpus // min(node.gpus, workers) for node in self.nodes if node.gpus)
            return Placement(workers, cores, 1, "cuda", decoders=workers * max(cores, 1))
        workers = self.asked.score_workers or self.cpus
        return Placement(workers, self._cpus_each(workers), 0, "cpu")

    def trials(self, count: int) -> tuple[int, Placement]:
        """How many of `count` trials fit at once, and the placement of each. By default each has one worker."""
        workers = self.asked.workers or 1
        at_once = min(count, (self.gpus or self.cpus) // workers)
        if self.gpus:
            return at_once, replace(
                self._on_gpus(workers), decoders=self._on_gpus(at_once * workers).decoders // at_once
            )
        return at_once, Placement(workers, self._cpus_each(at_once * workers), 0, "cpu")

    def describe(self, trials: int) -> dict[str, Any]:
        stages = {"train": str(self.training()), "score": str(self.scoring())}
        return {
            "cpus": self.cpus,
            "gpus": self.gpus,
            **stages,
            "tune": "{} trials at once, each {}".format(*self.trials(trials)),
        }

    def _on_gpus(self, workers: int) -> Placement:
        return Placement(workers, 0, 1, "cuda", decoders=max(workers, self.cpus - workers))

    def _cpus_each(self, workers: int) -> int:
        """The most CPUs that each worker can have, given that a worker cannot span nodes."""
        sizes = range(max(node.cpus for node in self.nodes), 0, -1)
        return next(size for size in sizes if sum(node.cpus // size for node in self.nodes) >= workers)


def make_plan(asked: Resources) -> Plan:
    plan = Plan(find_nodes(), asked)
    if asked.gpus is None and not plan.gpus and may_hide_gpus():
        raise InputError(
            "Only the head is up, and whether GPU nodes may start is unknown. To use its CPUs, --set gpus=0. "
            f"For GPUs, give a worker group minReplicas, or list the groups in the file that {CONFIG_VARIABLE} names."
        )
    return plan
