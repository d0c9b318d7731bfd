"""Ray Train's torch set-up, changed to open no rendezvous port, or to bind it to the node's own address only."""

import socket
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed

from yelp_ray.cluster import internals

_listeners: list[socket.socket] = []


@dataclass
class BoundTorchConfig(TorchConfig):
    """Binds the rendezvous socket itself, since torch listens on every interface whatever address it is given."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _BoundBackend


class _BoundBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if len(worker_group) > 1:
            # On one machine a file will do. It needs no port, and spares the DNS query that torch makes for one.
            on_one_node = len(set(worker_group.execute(_node_id))) == 1
            rendezvous = worker_group.execute_single(0, _new_file if on_one_node else _listen)
            worker_group.execute(_join, rendezvous, backend_config.backend, backend_config.timeout_s)


def _node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def _new_file() -> str:
    return f"{internals.session_folder()}/rendezvous-{uuid.uuid4().hex}"


def _listen() -> tuple[str, int]:
    host = ray.util.get_node_ip_address()
    _listeners.append(socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET))
    return host, _listeners[-1].getsockname()[1]


def _join(rendezvous: str | tuple[str, int], backend: str, timeout_s: int) -> None:
    context = ray.train.get_context()
    rank, workers, timeout = context.get_world_rank(), context.get_world_size(), timedelta(seconds=timeout_s)
    store: distributed.Store
    if isinstance(rendezvous, str):
        store = distributed.FileStore(rendezvous, workers)
    else:
        listener = _listeners.pop().detach() if rank == 0 else None
        store = distributed.TCPStore(*rendezvous, workers, rank == 0, timeout, master_listen_fd=listener)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=workers, timeout=timeout)
