"""Running a command as a process of its own, and measuring it from outside."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import psutil

from yelp_ray.cluster.reaper import MARK

CORES = len(os.sched_getaffinity(0))
PEERS = Path(__file__).with_name("peers")
SAMPLING_INTERVAL_S = 2


@dataclass
class Measured:
    seconds: float
    result: Any
    """The last line of its output, as JSON."""
    log: str
    peak_bytes: int
    spilled_bytes: int

    def sustained(self, task: str) -> float:
        """The photos/s that a command of ours logged for this task, counted from its first results."""
        return float(re.findall(rf"{task}: .* ([\d,.]+)/s once under way", self.log)[-1].replace(",", ""))


def python(*arguments: object, env: dict[str, str] | None = None, watch_memory: bool = False) -> Measured:
    with TemporaryFile("w+") as output, TemporaryFile("w+") as log:
        started, peak, spilled = time.perf_counter(), 0, 0
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=log, env=os.environ | (env or {})
        )
        while not _has_ended(process, SAMPLING_INTERVAL_S if watch_memory else None):
            memory, on_disk = _sample(process)
            peak, spilled = max(peak, memory), max(spilled, on_disk)
        seconds = time.perf_counter() - started
        output.seek(0)
        log.seek(0)
        if process.wait():
            sys.exit(f"{arguments} failed:\n{log.read()[-4000:]}")
        return Measured(seconds, json.loads(output.read().splitlines()[-1]), log.read(), peak, spilled)


def command(*arguments: object, watch_memory: bool = False) -> Measured:
    return python("-m", "yelp_ray", *arguments, "--json", watch_memory=watch_memory)


def _has_ended(process: psutil.Popen, timeout: float | None) -> bool:
    with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
        process.wait(timeout)
        return True
    return False


def _sample(driver: psutil.Process) -> tuple[int, int]:
    """The memory of all its processes, with shared pages counted once, and what Ray has spilled."""
    memory, folders = 0, set()
    with suppress(psutil.Error):
        for process in (driver, *driver.children(recursive=True)):
            with suppress(psutil.Error):
                memory += process.memory_full_info().pss
                folders.add(process.environ().get(MARK))
    spilled = 0
    with suppress(FileNotFoundError):
        spilled = sum(f.stat().st_size for top in folders - {None} for f in Path(top).glob("session_2*/ray_spilled*/*"))
    return memory, spilled


def parser_for(documentation: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=documentation, formatter_class=argparse.RawDescriptionHelpFormatter)


def print_row(*cells: object, header: bool = False) -> None:
    """One row of a Markdown table, at once, so that a long benchmark shows what it has so far."""
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
