"""Does the nightly `rescore` get slower after a year of nightly runs?

    python benchmarks/nights.py DATA STORE [--nights 365]

STORE must have been `run` on the folder DATA. Both are copied. The first and the last nights are real commands, timed
as whole processes. Those between are simulated: the same commits to every table, and a weekly `gc`, without Ray.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from photo_sets import made_distinct

import yelp_ray
from yelp_ray.common.hashing import content_hash
from yelp_ray.store.store import Store
from yelp_ray.store.table import write_file

PHOTOS_A_NIGHT = 20
TIMED_NIGHTS = 3


def real_night(data: Path, store: Path, night: int, photos: int) -> float:
    jpeg = min((data / "test_photos").glob("[!.]*.jpg")).read_bytes()
    with (data / "test_photo_to_biz.csv").open("a") as links:
        for number in range(night * PHOTOS_A_NIGHT, night * PHOTOS_A_NIGHT + photos):
            (data / "test_photos" / f"night-{number}.jpg").write_bytes(made_distinct(jpeg, number))
            links.write(f"night-{number},night-{night}\n")
    time.sleep(1)  # a file written within the last second would be read again the next night
    started = time.perf_counter()
    command = [sys.executable, "-m", "yelp_ray", "rescore", data, "--store", store, "--json"]
    summary = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert summary["photos_scored"] == photos
    return time.perf_counter() - started


def simulated_night(store: Store, night: int, photo: dict, score: dict, network: str) -> None:
    """Photos arrive and are deleted again, so that the store's size stays put and only its history grows."""
    jpegs = [made_distinct(photo["jpeg"], 10**9 + night * PHOTOS_A_NIGHT + n) for n in range(PHOTOS_A_NIGHT)]
    catalog, scores, predictions = store.catalog(), store.scores(network), store.predictions()
    for table, row in ((catalog.photo_table, photo), (scores, score)):
        rows = [row | {"photo": content_hash(jpeg), "jpeg": jpeg} for jpeg in jpegs]
        table.commit([write_file(table.folder, pa.Table.from_pylist(rows, table.schema))])
    for table in (catalog.links, catalog.files):
        table.replace(table.read())
    markers = {"links": catalog.links.version, "files": catalog.files.version, "photos": catalog.photo_table.writes}
    catalog.businesses.replace(catalog.businesses.read(), markers)
    predictions.replace(predictions.read(), {"ingests": catalog.businesses.writes})


def time_nights(data: Path, store: Path, first: int) -> list[float]:
    nights = range(first, first + TIMED_NIGHTS)
    return [statistics.median(real_night(data, store, n, photos) for n in nights) for photos in (PHOTOS_A_NIGHT, 0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--nights", type=int, default=365)
    arguments = parser.parse_args()

    with TemporaryDirectory() as folder:
        data = shutil.copytree(arguments.data, Path(folder, "data"), copy_function=shutil.copyfile)
        path = shutil.copytree(arguments.store, Path(folder, "store"))
        (data / "test_photos").chmod(0o755)
        time.sleep(1)
        yelp_ray.rescore(data, path)  # the copies have new paths
        first = time_nights(data, path, 0)

        store = Store.open(path)
        network = store.model().network.id
        photo, score = (table.read().slice(0, 1).to_pylist()[0] for table in (store.photos(), store.scores(network)))
        for night in range(1, arguments.nights + 1):
            simulated_night(store, night, photo, score, network)
            if night % 7 == 0:
                yelp_ray.gc(path, grace_hours=0)
        last = time_nights(data, path, TIMED_NIGHTS)

    print(f"| night | at first | after {arguments.nights} nights | ratio |\n|---|---|---|---|")
    for kind, before, after in zip((f"{PHOTOS_A_NIGHT} new photos", "no change"), first, last, strict=True):
        print(f"| {kind} | {before:.1f} s | {after:.1f} s | {after / before:.2f} |")


if __name__ == "__main__":
    main()
