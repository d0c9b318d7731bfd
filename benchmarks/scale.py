"""The whole job on a set with the real one's shape, and on a tenth of it, with recipe `fast`.

    python benchmarks/scale.py SAMPLE TABLES FOLDER [--every 10 1]

TABLES holds Kaggle's real train.csv, train_photo_to_biz_ids.csv and sample_submission.csv. The photos are the sample's,
made distinct and repeated, so the F1 here means nothing. FOLDER needs 35 GB, and keeps the sets and stores.
"""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import command, parser_for, print_row
from photo_sets import real_photos, write_photos, write_real_shape

from yelp_ray.sources import kaggle

TRAINING = ["--recipe", "fast", "--set", "photos_per_business=8", "--set", "dev_share=0.05"]
FIRST_NEW_PHOTO_ID = 2_000_000
CROWD = 100_000


@contextmanager
def more_links(data: Path, links: list[tuple[object, str]]) -> Iterator[None]:
    table = data / kaggle.TEST_LINKS
    before = table.read_text()
    table.write_text(before + "".join(f"{photo},{business}\n" for photo, business in links))
    subprocess.run(["sync"], check=True)
    try:
        yield
    finally:
        table.write_text(before)


def run_at(sample: Path, data: Path, store: Path) -> None:
    def step(title: str, *arguments: object, into: Path = store) -> dict:
        run = command(*arguments, "--store", into, watch_memory=True)
        rate = f"{run.sustained(title):,.0f}" if title in ("ingest", "score") else ""
        print_row(title, f"{run.seconds:.0f} s", rate, f"{run.peak_bytes / 2**30:.1f} GiB", run.spilled_bytes)
        return run.result

    print_row(data.name, "time", "photos/s, sustained", "peak memory", "bytes spilled", header=True)
    totals = step("ingest", "ingest", data)
    step("train, which also scores the labelled photos", "train", *TRAINING)
    step("score", "score")
    step("predict", "predict", "--output", store.with_suffix(".csv"))
    report = Path(step("report", "report")["report"]).stat().st_size
    assert step("a night without changes", "rescore", data)["files_read"] == 0

    ids = range(FIRST_NEW_PHOTO_ID, FIRST_NEW_PHOTO_ID + totals["photos"] // 100)
    photos, businesses = zip(
        *(row.split(",") for row in (data / kaggle.TEST_LINKS).read_text().split()[1:]), strict=True
    )
    new = [(photo, businesses[n]) for n, photo in enumerate(ids)]
    alone, own_store = store.with_name(f"{store.name}-new-photos"), store.with_name(f"{store.name}-new-store")
    for folder in (data, alone):
        write_photos(folder / kaggle.TEST_PHOTOS, ids, real_photos(sample) * 10)
    (alone / kaggle.TEST_LINKS).write_text("photo_id,business_id\n")
    with more_links(data, new), more_links(alone, new):
        night = step("a night with 1% new photos", "rescore", data)
        assert night["photos_scored"] == len(ids)
        step("those photos alone: ingest", "ingest", alone, into=own_store)
        shutil.copytree(store / "models", own_store / "models")
        step("those photos alone: score", "score", "--model", night["model"], into=own_store)
    shutil.rmtree(alone)
    shutil.rmtree(own_store)

    crowd = [(photo, "crowded") for photo in sorted(set(photos))[:CROWD]]
    with more_links(data, new + crowd):
        step(f"a night that adds a business with {len(crowd):,} photos", "rescore", data)
    print(f"\n{totals['photos']:,} photos, {len(photos):,} test links, a report of {report / 1e6:.1f} MB\n")


def main() -> None:
    parser = parser_for(__doc__)
    for name in ("sample", "tables", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--every", type=int, nargs="+", default=[10, 1], help="10 is a tenth, and 1 the full size")
    arguments = parser.parse_args()
    for every in arguments.every:
        data, store = arguments.folder / f"data-{every}", arguments.folder / f"store-{every}"
        if not (data / kaggle.TEST_LINKS).exists():
            write_real_shape(arguments.sample, arguments.tables, data, every)
            subprocess.run(["sync"], check=True)
        shutil.rmtree(store, ignore_errors=True)
        run_at(arguments.sample, data, store)


if __name__ == "__main__":
    main()
