"""Time `yelp-ray score` with ResNet-50 against stock Ray Data, as whole processes on the same Parquet files.

    python benchmarks/score.py KAGGLE_FOLDER [--photos 5000]

The peer starts a stock Ray, which listens on every interface and queries cloud metadata addresses.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
from photo_sets import write_unlabelled_set

import yelp_ray
from yelp_ray.console import show_logs
from yelp_ray.store import models
from yelp_ray.store.store import Store
from yelp_ray.vision.openvino_engine import OpenVinoEngine, read_graph

PEER = Path(__file__).with_name("stock_ray_data.py")


def timed(*arguments: object) -> tuple[float, str]:
    started = time.perf_counter()
    output = subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - started, output.stdout


def engine_rate(model: models.Model) -> float:
    """The limit: the engine alone on ready pixels, on every core."""
    files = (model.folder / name for name in (models.OPENVINO_GRAPH, models.OPENVINO_WEIGHTS))
    engine = OpenVinoEngine(read_graph(*(file.read_bytes() for file in files)), len(os.sched_getaffinity(0)))
    images = np.random.default_rng(0).integers(256, size=(400, 224, 224, 3), dtype=np.uint8)
    engine(images[:8])
    started = time.perf_counter()
    engine(images)
    return len(images) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--training-store", help="keep the trained model here, for the next run")
    arguments = parser.parse_args()
    show_logs()

    with TemporaryDirectory() as name:
        folder = Path(name)
        training, store = arguments.training_store or folder / "training", folder / "store"
        yelp_ray.ingest(arguments.data, training)
        trained = yelp_ray.train(training, settings={"backbone": "resnet50", "epochs": 0})
        model = Store.open(training).model(trained.model)
        write_unlabelled_set(arguments.data, folder / "data", arguments.photos)
        yelp_ray.ingest(folder / "data", store)
        shutil.copytree(model.folder.path, store / "models" / model.id)

        ours, output = timed("-m", "yelp_ray", "score", "--store", store, "--model", model.id, "--json")
        assert json.loads(output)["photos_scored"] == arguments.photos
        limit = engine_rate(model)
        batch_size, actors = json.loads(timed(PEER, store / "photos")[1].splitlines()[-1])
        stock, _ = timed(PEER, store / "photos", folder / "out", batch_size, actors)
        assert pq.read_table(folder / "out", columns=["photo"]).num_rows == arguments.photos
        network = model.network.card

    print(f"| {arguments.photos:,} photos | seconds | photos/s | times stock |\n|---|---|---|---|")
    for side, seconds in (
        (f"stock Ray Data (torch, fp32, batch {batch_size}, {actors} actors)", stock),
        (f"`yelp-ray score` (OpenVINO, {network['cpu_precision']})", ours),
        ("the limit: that engine alone, on ready pixels", arguments.photos / limit),
    ):
        print(f"| {side} | {seconds:.0f} | {arguments.photos / seconds:.1f} | {stock / seconds:.1f} |")
    print(f"\nint8 check on dev photos: {network['int8_check']}")


if __name__ == "__main__":
    main()
