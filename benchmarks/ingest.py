"""`ingest` from each kind of source, against decoding alone.

python benchmarks/ingest.py SAMPLE [--photos 40000] [--sources folder tgz parquet delta http one-row-group]
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from deltalake import write_deltalake
from measure import CORES, command, parser_for, print_row
from photo_sets import made_distinct, real_photos, write_unlabelled_set

from yelp_ray.ingest.sources.kaggle import TEST_PHOTOS

SOURCES = ["folder", "tgz", "parquet", "delta", "http", "one-row-group"]
PHOTOS_PER_PART = 4000
ROW_GROUP_BYTES = 5e9


def decoding_rate(sample: Path) -> float:
    """Photos/s on one core, for JPEGs that are already in memory."""
    jpegs = real_photos(sample) * 4
    started = time.perf_counter()
    for jpeg in jpegs:
        cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
    return len(jpegs) / (time.perf_counter() - started)


@contextmanager
def source(kind: str, sample: Path, data: Path, photos: int) -> Iterator[int]:
    """Writes it into `data`, and yields its number of photos."""
    originals = real_photos(sample)
    if kind == "one-row-group":
        photos = int(ROW_GROUP_BYTES / np.mean(list(map(len, originals))))
    data.mkdir()
    ids = pa.table({"photo_id": range(photos), "business_id": np.arange(photos) // 50})
    if kind == "http":
        script = Path(__file__).with_name("photo_server.py")
        with subprocess.Popen([sys.executable, script, sample], stdout=subprocess.PIPE) as server:
            port = int(server.stdout.readline())
            addresses = [f"http://127.0.0.1:{port}/{number}" for number in range(photos)]
            pyarrow.csv.write_csv(ids.append_column("url", [addresses]), data / "photos.csv")
            try:
                yield photos
            finally:
                server.kill()
        return
    if kind in ("folder", "tgz"):
        write_unlabelled_set(sample, data, photos, twins=True)
    else:
        rows = ids.append_column(
            "image", pa.array(map(made_distinct, cycle(originals), range(photos)), pa.large_binary())
        )
        if kind == "delta":
            write_deltalake(data, rows)
        else:
            per_file = PHOTOS_PER_PART if kind == "parquet" else photos
            for start in range(0, photos, per_file):
                pq.write_table(rows.slice(start, per_file), data / f"part-{start}.parquet", row_group_size=per_file)
        del rows
    if kind == "tgz":
        packing = ["tar", "--use-compress-program=gzip -1", "--remove-files", "-cf", f"{TEST_PHOTOS}.tgz"]
        subprocess.run([*packing, TEST_PHOTOS], cwd=data, check=True)
    subprocess.run(["sync"], check=True)
    yield photos


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--photos", type=int, default=40_000)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES)
    arguments = parser.parse_args()

    with ProcessPoolExecutor(CORES) as cores:
        bare = sum(cores.map(decoding_rate, [arguments.sample] * CORES))
    print_row("source", "photos", "whole process", "photos/s, sustained", "of decoding alone", "memory", header=True)
    print_row("decoding alone (OpenCV, every core)", "", "", f"{bare:,.0f}", "", "")
    for kind in arguments.sources:
        with (
            TemporaryDirectory() as name,
            source(kind, arguments.sample, Path(name, "data"), arguments.photos) as photos,
        ):
            flags = "--store", Path(name, "store"), "--allow-host", "127.0.0.1"
            run = command(
                "ingest", Path(name, "data"), *flags, watch_memory=kind == "one-row-group"
            )  # which costs time
        assert run.result["photos"] == photos
        rate, memory = run.sustained("ingest"), f"{run.peak_bytes / 2**30:.1f} GiB" if run.peak_bytes else ""
        print_row(kind, f"{photos:,}", f"{run.seconds:.0f} s", f"{rate:,.0f}", f"{rate / bare:.0%}", memory)


if __name__ == "__main__":
    main()
