"""A hand-tuned PyTorch loop: a DataLoader, channels-last, compiled with frozen weights, bf16 where it is native.

python torch_loop.py PARQUET_FOLDER PHOTOS BATCH
"""

import json
import os
import sys
import time

os.environ["TORCHINDUCTOR_FREEZING"] = "1"

import numpy as np
import pyarrow.parquet as pq
import torch
from common import CORES, FOR_SCORING, Scorer, open_photo, parquet_files, sustained
from torch.utils.data import DataLoader


def collate(jpegs: list[bytes]) -> torch.Tensor:
    return torch.stack([FOR_SCORING(open_photo(jpeg)) for jpeg in jpegs]).to(memory_format=torch.channels_last)


if __name__ == "__main__":
    jpegs = pq.read_table(parquet_files(sys.argv[1]), columns=["jpeg"])["jpeg"][: int(sys.argv[2])].to_pylist()
    # Emulated, bf16 is several times slower than fp32, and nobody would choose it.
    in_bf16 = torch.cpu._is_avx512_bf16_supported()
    scorer = torch.compile(Scorer(CORES).to(memory_format=torch.channels_last))
    done_at = []
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
        for images in DataLoader(jpegs, int(sys.argv[3]), num_workers=1, collate_fn=collate, drop_last=True):
            scorer(images)
            done_at += [time.time()] * len(images)
    print(json.dumps({"sustained": sustained(np.array(done_at)), "precision": "bf16" if in_bf16 else "fp32"}))
