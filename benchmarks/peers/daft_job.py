"""Batch inference in Daft: its own image decoding, a transform for each row, and a class with a batch method.

python daft_job.py PARQUET_FOLDER OUT BATCH PROCESSES
"""

import json
import os
import sys

os.environ["DO_NOT_TRACK"] = "1"

import daft
import numpy as np
import pyarrow.parquet as pq
from common import CORES, FOR_SCORING, Scorer, parquet_files, sustained
from daft import DataType
from PIL import Image

folder, out, batch_size, processes = *sys.argv[1:3], *map(int, sys.argv[3:])
NUMBERS = DataType.list(DataType.float32())
SCORES = DataType.struct({"probabilities": NUMBERS, "embedding": NUMBERS, "done_at": DataType.float64()})


@daft.func(return_dtype=DataType.tensor(DataType.float32(), (3, 224, 224)))
def transform(image: np.ndarray) -> np.ndarray:
    return FOR_SCORING(Image.fromarray(image)).numpy()


@daft.cls(max_concurrency=processes)
class Predictor:
    def __init__(self, threads: int) -> None:
        self.scorer = Scorer(threads)

    @daft.method.batch(return_dtype=SCORES, batch_size=batch_size)
    def __call__(self, images: daft.Series) -> list[dict]:
        columns = self.scorer.columns(np.stack(images.to_pylist()))
        return [{name: values[row].tolist() for name, values in columns.items()} for row in range(len(images))]


if __name__ == "__main__":
    images = transform(daft.functions.decode_image(daft.col("jpeg"), mode="RGB"))
    photos = daft.read_parquet(parquet_files(folder)).with_column("image", images)
    photos.select("photo", Predictor(CORES // processes)(daft.col("image")).unnest()).write_parquet(out)
    done_at = pq.read_table(out, columns=["done_at"])["done_at"].to_numpy()
    print(json.dumps({"photos": len(done_at), "sustained": sustained(done_at)}))
