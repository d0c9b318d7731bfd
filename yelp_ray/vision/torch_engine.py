"""Scoring with torch: in half precision on a GPU, and as the fp32 reference on a CPU."""

import numpy as np
import torch

from yelp_ray.vision.devices import to_device
from yelp_ray.vision.network import ScoringNetwork


class TorchEngine:
    """Call it from two threads: one then pins and sends its batch while the other waits for its results."""

    def __init__(self, network: ScoringNetwork, device: torch.device, batch_size: int) -> None:
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device = device
        self._batch_size = batch_size

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and embeddings of a uint8 batch."""
        with torch.autocast(self._device.type, torch.float16, enabled=self._device.type == "cuda"):
            outputs = [
                self._network(to_device(images[start : start + self._batch_size], self._device))
                for start in range(0, len(images), self._batch_size)
            ]
        probabilities, embeddings = (torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True))
        return probabilities, embeddings
