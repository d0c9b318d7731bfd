"""Working ahead in threads, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """The results in order, with at most `ahead` items started beyond the one that is yielded."""
    with ThreadPoolExecutor(ahead) as threads:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(threads.submit(work, item))
            if len(started) > ahead:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def compute_ahead(work: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """As `map_ahead`, for work with matrix products. BLAS's own threads would only fight these for the cores."""
    with threadpool_limits(1, "blas"):
        yield from map_ahead(work, items, ahead)
