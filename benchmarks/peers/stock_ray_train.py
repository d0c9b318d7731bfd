"""Fine-tuning as Ray Train's documentation lays it out: Ray Data with Pillow for each row, and fp32.

python stock_ray_train.py PARQUET_FILE BATCH    # prints the photos/s of the second epoch
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import ray
import torch
from common import CORES, FOR_TRAINING, classifier, open_photo
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, prepare_model


def preprocess(row: dict) -> dict:
    return {"image": FOR_TRAINING(open_photo(row["jpeg"])).numpy(), "truth": row["truth"]}


def train(config: dict) -> None:
    torch.set_num_threads(CORES)
    network = prepare_model(classifier())
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    for _ in range(2):
        started, photos = time.perf_counter(), 0
        for batch in ray.train.get_dataset_shard("train").iter_torch_batches(batch_size=config["batch_size"]):
            optimizer.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(network(batch["image"]), batch["truth"]).backward()
            optimizer.step()
            photos += len(batch["image"])
        Path(config["result"]).write_text(json.dumps(photos / (time.perf_counter() - started)))


if __name__ == "__main__":
    ray.init(address="local", num_cpus=2 * CORES, include_dashboard=False, log_to_driver=False)
    with TemporaryDirectory() as folder:
        TorchTrainer(
            train,
            train_loop_config={"batch_size": int(sys.argv[2]), "result": f"{folder}/result"},
            datasets={"train": ray.data.read_parquet(sys.argv[1]).map(preprocess)},
            scaling_config=ScalingConfig(num_workers=1, resources_per_worker={"CPU": CORES}),
            run_config=RunConfig(storage_path=folder),
        ).fit()
        print(Path(folder, "result").read_text())
