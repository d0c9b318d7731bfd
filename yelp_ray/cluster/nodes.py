"""The machines that work can run on: those that are up, and those that the autoscaler may start."""

import os
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
import ray
import yaml
from ray.util.placement_group import placement_group, remove_placement_group

from yelp_ray.cluster import internals
from yelp_ray.cluster.session import connect, uses_given_cluster
from yelp_ray.common.errors import InputError, YelpRayError
from yelp_ray.common.progress import log
from yelp_ray.store.location import JOB_FOLDER, Location, Uri, require_lasting
from yelp_ray.store.store import Store

# Ray does not tell a job how far its cluster may grow. `ray up` leaves its configuration here, on the head.
LAUNCHER_CONFIG = "~/ray_bootstrap_config.yaml"
CONFIG_VARIABLE = "YELP_RAY_CLUSTER_CONFIG"
NODE_START_TIMEOUT_S = 30 * 60

_NETWORK_FILE_SYSTEMS = ("nfs", "lustre", "ceph", "cifs", "smb", "gpfs", "beegfs", "fuse.")


@dataclass(frozen=True)
class Node:
    cpus: int
    gpus: int

    @classmethod
    def of(cls, resources: dict[str, float]) -> "Node":
        return cls(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)))


def find_nodes() -> tuple[Node, ...]:
    if not uses_given_cluster():
        return (Node(internals.local_cpus(), internals.local_gpus()),)
    return (*_alive().values(), *_not_started())


def may_hide_gpus() -> bool:
    """On Kubernetes, a head without workers may have a group of GPU nodes that we cannot see."""
    undeclared = "KUBERNETES_SERVICE_HOST" in os.environ and CONFIG_VARIABLE not in os.environ
    return undeclared and uses_given_cluster() and len(_alive()) == 1


def wait_for_room(bundles: list[dict[str, float]]) -> None:
    """If the cluster is too small for these workers, ask it to scale up and wait, with a timeout."""
    connect()
    needed = {name: amount * len(bundles) for name, amount in bundles[0].items()}
    if all(ray.cluster_resources().get(name, 0) >= amount for name, amount in needed.items()):
        return
    demand, deadline = placement_group(bundles), time.monotonic() + NODE_START_TIMEOUT_S
    try:
        while not demand.wait(min(30, NODE_START_TIMEOUT_S)):
            if time.monotonic() > deadline:
                raise YelpRayError(f"The cluster did not grow to {needed}. See `ray status` for the reason.")
            log.info("waiting for the cluster to grow to %s", needed)
    finally:
        remove_placement_group(demand)


def open_shared_store(uri: Uri, create: bool = False) -> Store:
    """Open a store that workers will write to."""
    require_lasting(Location.parse(uri))
    store = Store.open(uri, create)
    require_shared(store.root, writable=True)
    return store


def require_shared(folder: Location, writable: bool) -> None:
    """Refuse a local folder that some node of the cluster cannot see."""
    if not folder.is_local or not uses_given_cluster():
        return
    remedy = "Give an s3:// URI, or mount one shared file system at this path on every node."
    if _not_started() and not _is_on_network(folder) and JOB_FOLDER not in folder.path:
        raise InputError(f"{folder} is on this machine's disk, which nodes that start later cannot see. {remedy}")
    others = set(_alive()) - {ray.get_runtime_context().get_node_id()}
    # Probe with a unique file, since another node may have an unrelated folder at the same path.
    probe = folder / f".probe-{uuid.uuid4().hex}" if writable else folder
    exists_on_node = ray.remote(os.path.exists).options
    try:
        if writable and others:
            probe.write_bytes(b"")
        answers = [exists_on_node(num_cpus=0, label_selector=internals.on_node(n)).remote(probe.path) for n in others]
        if missing := ray.get(answers).count(False):
            raise InputError(f"{missing} of the cluster's {len(others) + 1} nodes cannot see {folder}. {remedy}")
    finally:
        if writable:
            probe.remove()


def _alive() -> dict[str, Node]:
    connect()
    return {node["NodeID"]: Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]}


def _not_started() -> list[Node]:
    file = Path(os.environ.get(CONFIG_VARIABLE, LAUNCHER_CONFIG)).expanduser()
    if not file.exists():
        if CONFIG_VARIABLE in os.environ:
            raise InputError(f"{CONFIG_VARIABLE} names {file}, which does not exist.")
        return []
    config = yaml.safe_load(file.read_bytes())
    alive = list(_alive().values())
    room = config.get("max_workers", 2) - (len(alive) - 1)  # Ray's default; the head does not count
    node_types = {k: v for k, v in config.get("available_node_types", {}).items() if k != config.get("head_node_type")}
    waiting: list[Node] = []
    for node_type in node_types.values():
        node = Node.of(node_type.get("resources", {}))
        waiting += [node] * (node_type.get("max_workers", room) - alive.count(node))
    return sorted(waiting, key=lambda node: (node.gpus, node.cpus), reverse=True)[: max(room, 0)]


def _is_on_network(folder: Location) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if Path(folder.path).is_relative_to(mount.mountpoint)]
    return max(mounts, key=lambda mount: len(mount.mountpoint)).fstype.startswith(_NETWORK_FILE_SYSTEMS)
