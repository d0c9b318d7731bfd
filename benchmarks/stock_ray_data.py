"""The peer: ResNet-50 batch inference as Ray Data's documentation lays it out. Pillow per row, fp32.

python benchmarks/stock_ray_data.py PARQUET_FOLDER                    # find the best settings
python benchmarks/stock_ray_data.py PARQUET_FOLDER OUT BATCH ACTORS   # score with them
"""

import io
import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import ray
import timm
import torch
from PIL import Image
from torchvision import transforms

CORES = len(os.sched_getaffinity(0))
BATCH_SIZES = (2, 8, 32)
TRIAL_PHOTOS_PER_CORE = 64

TRANSFORM = transforms.Compose(
    [
        transforms.Resize((224, 224)),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)


def preprocess(row: dict) -> dict:
    return {"photo": row["photo"], "image": TRANSFORM(Image.open(io.BytesIO(row["jpeg"])).convert("RGB")).numpy()}


class Predictor:
    def __init__(self, threads: int) -> None:
        torch.set_num_threads(threads)
        self.model = timm.create_model("resnet50", pretrained=True, num_classes=9).eval()

    @torch.inference_mode()
    def __call__(self, batch: dict) -> dict:
        started = time.time()
        embedding = self.model.forward_head(self.model.forward_features(torch.tensor(batch["image"])), pre_logits=True)
        scores = {"embedding": embedding.numpy(), "probabilities": self.model.fc(embedding).sigmoid().numpy()}
        return {
            "photo": batch["photo"],
            "seconds": np.full(len(embedding), (time.time() - started) / len(embedding)),
            **scores,
        }


def predict(images: ray.data.Dataset, batch_size: int, actors: int) -> ray.data.Dataset:
    pool = ray.data.ActorPoolStrategy(size=actors)
    return images.map_batches(
        Predictor, fn_constructor_args=[CORES // actors], batch_size=batch_size, compute=pool, num_cpus=CORES // actors
    )


def best_settings(images: ray.data.Dataset) -> tuple[int, int]:
    trial = images.limit(TRIAL_PHOTOS_PER_CORE * CORES).repartition(CORES).materialize()
    rates = {
        (batch_size, actors): actors / predict(trial, batch_size, actors).to_pandas()["seconds"].median()
        for actors in {1, CORES}
        for batch_size in BATCH_SIZES
    }
    print("photos/s by (batch size, actors):", rates, file=sys.stderr)
    return max(rates, key=rates.__getitem__)


if __name__ == "__main__":
    # With no CPUs to spare, the actors would starve the tasks that feed them.
    ray.init(address="local", num_cpus=2 * CORES, include_dashboard=False, log_to_driver=False)
    files = [str(file) for file in Path(sys.argv[1]).glob("*.parquet")]
    if len(sys.argv) == 2:
        print(json.dumps(best_settings(ray.data.read_parquet(files[:CORES]).map(preprocess))))
    else:
        images = ray.data.read_parquet(files, override_num_blocks=8 * len(files)).map(preprocess)
        predict(images, int(sys.argv[3]), int(sys.argv[4])).write_parquet(sys.argv[2])
