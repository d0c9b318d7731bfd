"""Messages from workers to the process that started them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray

from yelp_ray.cluster import internals

POLL_INTERVAL_S = 0.25


def start_beside_driver(actor_class: type, *arguments: object) -> Any:
    """Start a small actor on this node, so that the loss of another node cannot kill it."""
    here = internals.on_node(ray.get_runtime_context().get_node_id())
    return ray.remote(actor_class).options(num_cpus=0, label_selector=here).remote(*arguments)


class _PendingEvents:
    def __init__(self) -> None:
        self._waiting: list[Any] = []

    def put(self, message: Any) -> None:
        self._waiting.append(message)

    def take(self) -> list[Any]:
        taken, self._waiting = self._waiting, []
        return taken


@dataclass(frozen=True)
class EventQueue:
    _actor: Any

    def put(self, message: Any) -> None:
        """Raises if the reader has exited, which stops an orphaned worker."""
        ray.get(self._actor.put.remote(message))

    def during(self, work: Callable[[], object]) -> Iterator[Any]:
        """Run `work` in the background, and yield what arrives until it ends.

        In the main thread, Ray Train would permanently replace the Ctrl-C handler with one that exits with status 0.
        """
        errors: list[BaseException] = []

        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                errors.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        is_running = True
        while is_running:
            thread.join(POLL_INTERVAL_S)
            is_running = thread.is_alive()
            yield from ray.get(self._actor.take.remote())
        if errors:
            raise errors[0]


@contextmanager
def open_event_queue() -> Iterator[EventQueue]:
    actor = start_beside_driver(_PendingEvents)
    try:
        yield EventQueue(actor)
    finally:
        if ray.is_initialized():
            ray.kill(actor)
