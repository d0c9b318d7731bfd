"""Cleans up after a driver that was killed outright: its private Ray's agents would linger, and its folder stay.

python -m yelp_ray.stages.reaper FOLDER PID...    # acts when standard input closes
"""

import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress

import psutil


def kill_all(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


if __name__ == "__main__":
    # psutil notes each start time, so a pid that is reused later is safe.
    watched = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[2:]]
    sys.stdin.read()
    kill_all(watched)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
