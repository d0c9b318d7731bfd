"""The whole job at full size, stage by stage, with a recipe as it ships, beside stock Ray Data. It uses any GPUs.

    python benchmarks/scale.py SAMPLE TABLES FOLDER [--recipe default] [--every 10] [--thumbnails]

TABLES holds Kaggle's real train.csv, train_photo_to_biz_ids.csv and sample_submission.csv. The photos are the sample's,
made distinct and repeated, so the F1 here means nothing. FOLDER needs 35 GB, and keeps the sets and stores.
The peer starts a stock Ray, which listens on every interface and queries cloud metadata addresses.
"""

import shutil
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import PEERS, Measured, command, parser_for, print_row, python
from photo_sets import real_photos, with_thumbnails, write_photos, write_real_shape

from yelp_ray.ingest.sources import kaggle
from yelp_ray.recipes import load_recipe
from yelp_ray.recipes.schema import Recipe
from yelp_ray.store.store import Store

PEER_FILES = {"cpu": 40, "gpu": 200}  # of 256 photos each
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


def stock_rate(store: Path, recipe: Recipe, gpus: int) -> tuple[float, int]:
    """Stock Ray Data's sustained photos/s with the same backbone and image size, and on how many photos."""
    network = {"PEER_BACKBONE": recipe.backbone[0], "PEER_IMAGE_SIZE": str(recipe.image_size)}
    batch_size, actors = (256, gpus) if gpus else python(PEERS / "best_settings.py", env=network).result
    with TemporaryDirectory() as output:
        arguments = store / "photos", output, batch_size, actors, PEER_FILES["gpu" if gpus else "cpu"]
        result = python(PEERS / "stock_ray_data.py", *arguments, env=network).result
    return result["sustained"], result["photos"]


def run_at(sample: Path, data: Path, store: Path, recipe: str) -> None:
    runs: dict[str, Measured] = {}

    def step(title: str, *arguments: object, into: Path = store) -> dict:
        run = runs[title] = command(*arguments, "--store", into, watch_memory=True)
        rate = f"{run.sustained(title):,.0f}" if title in ("ingest", "score") else ""
        print_row(title, f"{run.seconds:.0f} s", rate, f"{run.peak_bytes / 2**30:.1f} GiB", run.spilled_bytes)
        return run.result

    plan = command("status", "--store", store).result["plan"]
    title = f"recipe {recipe}, {plan['cpus']} CPUs, {plan['gpus']} GPUs"
    print_row(title, "time", "photos/s, sustained", "peak memory", "bytes spilled", header=True)
    totals = step("ingest", "ingest", data)
    model = Store.open(store).model(
        step("train, which scores the labelled photos", "train", "--recipe", recipe)["model"]
    )
    if rates := [epoch["photos_per_s"] for epoch in model.network.card["members"][0]["history"] if not epoch["frozen"]]:
        print_row("its fine-tuning, in the median epoch", "", f"{statistics.median(rates):,.0f}", "", "")
    step("score", "score")
    step("predict", "predict", "--output", store.with_suffix(".csv"))
    report = Path(step("report", "report")["report"]).stat().st_size
    print_row("the whole job", f"{sum(run.seconds for run in runs.values()):.0f} s", "", "", "")
    stock, photos = stock_rate(store, load_recipe(recipe), plan["gpus"])
    ratio = runs["score"].sustained("score") / stock
    print_row(
        f"stock Ray Data, scoring {photos:,} of them", "", f"{stock:,.0f} (`score` is {ratio:.1f} times that)", "", ""
    )
    step("the first night, which measures the model", "rescore", data)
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
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--every", type=int, default=1, help="10 is a tenth of the full size")
    parser.add_argument("--thumbnails", action="store_true", help="as many photos, of 128 pixels, in 5 GB")
    arguments = parser.parse_args()
    sample = (
        with_thumbnails(arguments.sample, arguments.folder / "sample") if arguments.thumbnails else arguments.sample
    )
    data, store = (arguments.folder / f"{name}-{arguments.every}" for name in ("data", "store"))
    if not (data / kaggle.TEST_LINKS).exists():
        write_real_shape(sample, arguments.tables, data, arguments.every)
        subprocess.run(["sync"], check=True)
    shutil.rmtree(store, ignore_errors=True)
    run_at(sample, data, store, arguments.recipe)


if __name__ == "__main__":
    main()
