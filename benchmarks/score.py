"""`score` against its peers, on the same Parquet files: real photos, made distinct and repeated.

    python benchmarks/score.py SAMPLE [--photos 5000]

It needs `pip install '.[peers]'`. One peer starts a stock Ray, which listens on every interface and queries cloud
metadata addresses.
"""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from measure import CORES, PEERS, command, parser_for, print_row, python
from photo_sets import write_unlabelled_set

import yelp_ray
from yelp_ray.business.cross_fit import HeadFit
from yelp_ray.business.metrics import f1_per_business
from yelp_ray.business.pooling import Pooled, reduce_bags, with_sub_bags
from yelp_ray.ingest.sources import kaggle
from yelp_ray.recipes import load_recipe
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.photos import read_jpegs
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.fit_head import head_rows
from yelp_ray.train.launch import KEEP_FREED_MEMORY
from yelp_ray.vision.images import decode
from yelp_ray.vision.torch_engine import TorchEngine

RECIPES = {"ResNet-50": ("default", {"backbone": "resnet50", "epochs": 0}), "recipe `fast`": ("fast", {})}
FOLDS = 5
LOOP_PHOTOS, LOOP_BATCH_SIZES = 320, (2, 8)


def five_fold_f1(data: TrainingData, embeddings: np.ndarray) -> float:
    """The backbones here are frozen, so one pass over the photos serves all folds."""
    truth, businesses, scores = data.truth.to_numpy(np.float64), np.arange(len(data.truth)), []
    for fold in range(FOLDS):
        recipe = load_recipe(settings={"holdout_share": 1 / FOLDS, "fold": fold})
        rows = head_rows(data, recipe, is_fine_tuned=False)
        bags = with_sub_bags(data.pairs, rows.validation)
        pooled = reduce_bags(bags["bag"].to_numpy(), bags.index.to_numpy(), embeddings, "mean")
        head = HeadFit("embedding", "bagged", pooled, truth, rows).head
        evidence = Pooled(businesses, pooled.counts[businesses], head.evidence(pooled.values[businesses]))
        scores += [f1_per_business(head.predict(evidence, len(truth))[1], truth)[~rows.fit]]
    return np.concatenate(scores).mean()


def engine_alone(data: TrainingData, network: StoredNetwork) -> tuple[float, float, float]:
    """The engine's photos/s on decoded images, its F1, and the F1 of fp32 torch."""
    images = decode(read_jpegs(data.photo_table.folder, data.locations), network.card["image_size"])
    engine = network.cpu_engine(CORES)
    engine(images[:8])
    started = time.perf_counter()
    embeddings = engine(images)[1]
    rate = len(images) / (time.perf_counter() - started)
    exact = TorchEngine(network.torch_network(), torch.device("cpu"), 4)(images)[1]
    return rate, five_fold_f1(data, embeddings), five_fold_f1(data, exact)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--training-store", help="keep the trained models here, for the next run")
    arguments = parser.parse_args()
    photos = arguments.photos

    with TemporaryDirectory() as name:
        folder = Path(name)
        training, store = arguments.training_store or folder / "training", folder / "store"
        write_unlabelled_set(arguments.sample, folder / "data", photos)
        yelp_ray.ingest(folder / "data", store)
        # Training sees these photos too, since their number decides whether int8 is tried.
        for part in (kaggle.LABELS, kaggle.TRAIN_LINKS):
            shutil.copyfile(arguments.sample / part, folder / "data" / part)
        shutil.copytree(arguments.sample / kaggle.TRAIN_PHOTOS, folder / "data" / kaggle.TRAIN_PHOTOS)
        yelp_ray.ingest(folder / "data", training)

        print_row(f"{photos:,} photos", "engine", "whole process", "photos/s, sustained", "F1 (in fp32)", header=True)
        for title, (recipe, settings) in RECIPES.items():
            model = Store.open(training).model(yelp_ray.train(training, recipe=recipe, settings=settings).model)
            shutil.copytree(model.folder.path, store / "models" / model.id)
            run = command("score", "--store", store, "--model", model.id)
            assert run.result["photos_scored"] == photos
            limit, f1, exact_f1 = engine_alone(TrainingData.of(Store.open(training).catalog()), model.network)
            engine, rate = f"OpenVINO, {model.network.card['cpu_precision']}", run.sustained("score")
            print_row(f"`score`, {title}", engine, f"{run.seconds:.0f} s", f"{rate:.1f}", f"{f1:.3f} ({exact_f1:.3f})")
            print_row("its limit: the engine on ready pixels", engine, "", f"{limit:.1f}", "")

        tuning = python(PEERS / "best_settings.py")
        batch_size, processes = tuning.result
        for title, script in (("stock Ray Data", "stock_ray_data.py"), ("Daft", "daft_job.py")):
            run = python(PEERS / script, store / "photos", folder / script, batch_size, processes)
            assert run.result["photos"] == photos
            engine = f"torch, fp32, batch {batch_size}, {processes} processes"
            print_row(title, engine, f"{run.seconds:.0f} s", f"{run.result['sustained']:.1f}", "")
        loops = {
            size: python(PEERS / "torch_loop.py", store / "photos", LOOP_PHOTOS, size, env=KEEP_FREED_MEMORY).result
            for size in LOOP_BATCH_SIZES
        }
        size, best = max(loops.items(), key=lambda loop: loop[1]["sustained"])
        print_row(
            "hand-tuned loop", f"torch, {best['precision']}, compiled, batch {size}", "", f"{best['sustained']:.1f}", ""
        )
        print(f"\n{tuning.log.splitlines()[-1]}")


if __name__ == "__main__":
    main()
