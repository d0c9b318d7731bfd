"""Progress: bars on a terminal, and an occasional log line anywhere else."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LOG_INTERVAL_S = 20
SETTLING_S = 0.3

log = logging.getLogger("yelp_ray")
console = Console(stderr=True, highlight=False, markup=False)


@contextmanager
def track(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show the progress of work on `total` photos. Yields a function to call with each count of finished photos."""
    started = logged = time.monotonic()
    done, rate = 0, 0.0
    first: tuple[float, int] | None = None
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn("{task.fields[pace]}")

    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        bar = bars.add_task(task, total=total, pace="starting")

        def advance(photos: int) -> None:
            nonlocal done, rate, logged, first
            done, now = min(total, done + photos), time.monotonic()
            # Measure the rate from the first results, so that it excludes the workers' start-up time.
            if done and not first:
                first = now, done
            if not first or done == first[1] or now - first[0] < SETTLING_S:
                return
            rate = (done - first[1]) / (now - first[0])
            left = timedelta(seconds=round((total - done) / rate))
            pace = f"{done:,}/{total:,} photos, {rate:,.0f}/s, {left} left"
            bars.update(bar, completed=done, pace=pace)
            if not console.is_terminal and now - logged > LOG_INTERVAL_S:
                log.info("%s: %s", task, pace)
                logged = now

        yield advance
    sustained = f", {rate:,.1f}/s once under way" if rate else ""
    log.info("%s: %s photos in %.0f s%s", task, f"{done:,}", time.monotonic() - started, sustained)
