"""`ingest`, from a folder and from a .tgz, against decoding alone.

python benchmarks/ingest.py SAMPLE [--photos 40000]
"""

import shutil
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from measure import CORES, command, parser_for, print_row
from photo_sets import real_photos, write_unlabelled_set

from yelp_ray.ingest.sources.kaggle import TEST_PHOTOS


def decoding_rate(sample: Path) -> float:
    """Photos/s on one core, for JPEGs that are already in memory."""
    jpegs = real_photos(sample) * 4
    started = time.perf_counter()
    for jpeg in jpegs:
        cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    return len(jpegs) / (time.perf_counter() - started)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--photos", type=int, default=40_000)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(CORES) as cores:
        bare = sum(cores.map(decoding_rate, [arguments.sample] * CORES))

    print_row(f"{arguments.photos:,} photos", "whole process", "photos/s, sustained", "of decoding alone", header=True)
    print_row("decoding alone (OpenCV, every core)", "", f"{bare:,.0f}", "")
    with TemporaryDirectory() as name:
        data, store = Path(name, "data"), Path(name, "store")
        write_unlabelled_set(arguments.sample, data, arguments.photos, twins=True)
        for form in ("folder", ".tgz"):
            if form == ".tgz":
                packing = ["tar", "--use-compress-program=gzip -1", "--remove-files", "-cf", f"{TEST_PHOTOS}.tgz"]
                subprocess.run([*packing, TEST_PHOTOS], cwd=data, check=True)
            subprocess.run(["sync"], check=True)
            run = command("ingest", data, "--store", store)
            assert run.result["photos"] == arguments.photos
            rate = run.sustained("ingest")
            print_row(f"`ingest`, from a {form}", f"{run.seconds:.0f} s", f"{rate:,.0f}", f"{rate / bare:.0%}")
            shutil.rmtree(store)


if __name__ == "__main__":
    main()
