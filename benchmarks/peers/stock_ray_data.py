"""Batch inference as Ray Data's documentation lays it out: Pillow for each row, and fp32 actors.

python stock_ray_data.py PARQUET_FOLDER OUT BATCH ACTORS [FILES]
"""

import json
import os
import sys

# Otherwise reads are packed into so few tasks that an actor stays idle.
os.environ["RAY_DATA_PARQUET_BIN_PACKING_BYTES"] = "4000000"

import pyarrow.parquet as pq
import ray
from common import CORES, DEVICE, FOR_SCORING, Scorer, open_photo, parquet_files, sustained


def preprocess(row: dict) -> dict:
    return {"photo": row["photo"], "image": FOR_SCORING(open_photo(row["jpeg"])).numpy()}


class Predictor:
    def __init__(self, threads: int) -> None:
        self.scorer = Scorer(threads)

    def __call__(self, batch: dict) -> dict:
        return {"photo": batch["photo"], **self.scorer.columns(batch["image"])}


if __name__ == "__main__":
    folder, out, batch_size, actors = *sys.argv[1:3], *map(int, sys.argv[3:5])
    files = parquet_files(folder)[: int(sys.argv[5]) if sys.argv[5:] else None]
    # With no CPUs to spare, the actors would starve the tasks that feed them.
    ray.init(address="local", num_cpus=2 * CORES, include_dashboard=False, log_to_driver=False)
    ray.data.read_parquet(files).map(preprocess).map_batches(
        Predictor,
        fn_constructor_args=[CORES // actors],
        batch_size=batch_size,
        compute=ray.data.ActorPoolStrategy(size=actors, max_tasks_in_flight_per_actor=2),
        num_cpus=CORES // actors if DEVICE == "cpu" else 0,
        num_gpus=int(DEVICE == "cuda"),
    ).write_parquet(out)
    done_at = pq.read_table(out, columns=["done_at"])["done_at"].to_numpy()
    print(json.dumps({"photos": len(done_at), "sustained": sustained(done_at)}))
