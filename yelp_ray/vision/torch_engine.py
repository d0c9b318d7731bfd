"""Scoring with torch: in half precision on a GPU, and as the fp32 reference on a CPU."""

from collections.abc import Callable

import numpy as np
import torch

from yelp_ray.vision.devices import to_device
from yelp_ray.vision.engine import Engine, Outputs


class TorchEngine(Engine):
    def __init__(self, network: torch.nn.Module, device: torch.device, batch_size: int) -> None:
        self._network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self._is_gpu = device, device.type == "cuda"
        self.batch_size = batch_size

    def empty_batch(self, size: int) -> np.ndarray:
        """In pinned memory, so that a transfer needs no copy on the host."""
        return torch.zeros(self.batch_size, size, size, 3, dtype=torch.uint8, pin_memory=self._is_gpu).numpy()

    @torch.inference_mode()
    def start(self, images: np.ndarray, count: int) -> Callable[[], Outputs]:
        # Run the whole buffer even if it is partly filled: a new shape would trigger cuDNN tuning and recompilation.
        with torch.autocast(self._device.type, torch.float16, enabled=self._is_gpu):
            on_device = self._network(to_device(images, self._device))
        on_host = [output[:count].to("cpu", non_blocking=True) for output in on_device]
        copied = torch.cuda.current_stream(self._device).record_event() if self._is_gpu else None

        def wait() -> Outputs:
            if copied is not None:
                copied.synchronize()
            return [output.numpy().copy() for output in on_host]  # the copy frees the pinned memory for reuse

        return wait

    def compile(self, size: int) -> bool:
        """Falls back to eager mode if compiling fails, as it does on a node without a C compiler."""
        eager, self._network = self._network, torch.compile(self._network, dynamic=False)
        try:
            self.start(self.empty_batch(size), 1)()
        except torch._dynamo.exc.TorchDynamoException:
            self._network = eager
        return self._network is not eager
