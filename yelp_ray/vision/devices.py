"""What differs between a CPU and a GPU."""

import warnings
from functools import cache

import numpy as np
import torch

from yelp_ray.common.errors import InputError


def open_device(kind: str, threads: int) -> torch.device:
    torch.set_num_threads(threads)
    if kind == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise InputError("Ray assigned a GPU that torch cannot use. Fix the CUDA driver, or --set gpus=0.")
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda", torch.cuda.current_device())


def training_autocast(device: torch.device) -> torch.autocast:
    """bf16 where the hardware has it. Emulated, it is slower than fp32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def to_device(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """Start the transfer without waiting for it."""
    with warnings.catch_warnings(action="ignore"):  # Ray's buffers are read-only, and we only read
        tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor
    # On a stream of its own, the copy runs while the GPU still computes the previous batch.
    computing, copying = torch.cuda.current_stream(device), _copy_stream(device)
    with torch.cuda.stream(copying):
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    tensor.record_stream(computing)
    return tensor


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
