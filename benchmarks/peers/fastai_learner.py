"""Fine-tuning with fastai's DataBlock and Learner, in bf16 where it is native.

python fastai_learner.py PARQUET_FILE BATCH    # prints the photos/s of the second epoch
"""

import sys
import time

import pyarrow.parquet as pq
import torch
from common import CORES, classifier
from fastai.vision import all as fastai


class Stopwatch(fastai.Callback):
    def before_train(self) -> None:
        self.started = time.perf_counter()

    def after_train(self) -> None:
        self.seconds = time.perf_counter() - self.started


if __name__ == "__main__":
    torch.set_num_threads(CORES)
    rows = pq.read_table(sys.argv[1]).to_pylist()
    loaders = fastai.DataBlock(
        blocks=(fastai.ImageBlock, fastai.MultiCategoryBlock(encoded=True, vocab=list(range(9)))),
        get_x=lambda row: row["jpeg"],
        get_y=lambda row: row["truth"],
        splitter=fastai.IndexSplitter([]),
        item_tfms=[fastai.Resize(256, "squish"), fastai.RandomCrop(224), fastai.FlipItem()],
        batch_tfms=fastai.Normalize.from_stats(*fastai.imagenet_stats),
    ).dataloaders(rows, bs=int(sys.argv[2]), num_workers=0)
    stopwatch = Stopwatch()
    learner = fastai.Learner(loaders, classifier(), cbs=stopwatch)
    in_bf16 = torch.cpu._is_avx512_bf16_supported()
    with learner.no_bar(), learner.no_logging(), torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
        learner.fit(2, 1e-4)
    print(len(rows) / stopwatch.seconds)
