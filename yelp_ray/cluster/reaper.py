"""Ending a private Ray's processes, also after its driver was killed outright.

python -m yelp_ray.cluster.reaper FOLDER    # acts when standard input closes
"""

import shutil
import sys
import time
from contextlib import suppress

import psutil

MARK = "YELP_RAY_PRIVATE_FOLDER"
PATIENCE_S = 5


def marks_for(folder: str) -> dict[str, str]:
    """Environment variables that let `kill_marked` recognise every process that inherits them.

    Walking the process tree would miss a worker whose raylet died first.
    """
    return {MARK: folder, "SPT_NOENV": "1"}  # otherwise a worker's process title overwrites its environment


def kill_marked(folder: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    # A process may start another just as it is killed, so repeat until none is left.
    while (marked := _marked(folder)) and time.monotonic() < deadline:
        for process in marked:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        time.sleep(0.02)


def _marked(folder: str) -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(MARK) == folder]


if __name__ == "__main__":
    sys.stdin.read()
    kill_marked(sys.argv[1])
    shutil.rmtree(sys.argv[1], ignore_errors=True)
