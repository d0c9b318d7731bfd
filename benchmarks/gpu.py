"""Check a GPU's results against the CPU's, and time scoring and training from JPEG bytes beside plain PyTorch.

    PYTHONPATH=. python benchmarks/gpu.py [FOLDER_OF_JPEGS]

It needs only yelp_ray/vision: no Ray, no OpenVINO and no model hub. Weights are random, and DataLoader workers stand in
for training's Ray Data tasks.
Without a folder it makes JPEGs of the real ones' size. `--device cpu` tests the script.
"""

import argparse
import copy
import io
import os
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

from yelp_ray.vision.devices import open_device
from yelp_ray.vision.engine import DecodingPipeline
from yelp_ray.vision.images import decode, decode_augmented
from yelp_ray.vision.network import PhotoClassifier, ScoringNetwork
from yelp_ray.vision.sizes import uncropped_size
from yelp_ray.vision.step import Learner, masked_loss
from yelp_ray.vision.torch_engine import TorchEngine

LABELS = 9
CORES = len(os.sched_getaffinity(0))
MAX_PROBABILITY_ERROR, MIN_COSINE, MAX_LOSS_ERROR = 0.02, 0.999, 0.03


def made_up_jpegs(count: int) -> list[bytes]:
    rng, jpegs = np.random.default_rng(0), []
    for _ in range(count):
        image = Image.fromarray(rng.integers(256, size=(45, 60, 3), dtype=np.uint8)).resize((500, 375))
        image.save(buffer := io.BytesIO(), "JPEG", quality=60)
        jpegs.append(buffer.getvalue())
    return jpegs


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self.size, self.batch_size, self.batches = options.size, options.batch_size, options.batches
        files = sorted(options.photos.rglob("[!.]*.jpg")) if options.photos else []
        self.jpegs = [file.read_bytes() for file in files] or made_up_jpegs(self.batch_size)
        self.device = open_device(options.device, threads=1)
        self.truth = np.random.default_rng(0).integers(2, size=(self.batch_size, LABELS)).astype(np.float32)
        torch.manual_seed(0)
        self.classifier = PhotoClassifier.named(options.backbone, self.size, LABELS)

    def engine(self, device: torch.device) -> TorchEngine:
        network = ScoringNetwork([copy.deepcopy(self.classifier)], torch.ones(1, LABELS), self.size, crops=1)
        return TorchEngine(network, device, self.batch_size)

    def learner(self, device: torch.device) -> Learner:
        classifier = copy.deepcopy(self.classifier).to(device, memory_format=torch.channels_last)
        learner = Learner(classifier, unfreeze=1, head_rate_factor=1, weight_decay=0, update_batch_norm=True)
        learner.start_epoch()
        return learner

    def check(self) -> None:
        images = decode(self.jpegs[: min(16, self.batch_size)], self.size)
        devices, truth = (self.device, torch.device("cpu")), self.truth[: len(images)]
        ours, exact = (self.engine(device)(images) for device in devices)
        error, cosine = np.abs(ours[0] - exact[0]).max(), (ours[1] * exact[1]).sum(axis=1).min()
        # The second loss depends on the first step's gradients.
        losses = [
            [learner.step(images, truth, 1e-5).item() for _ in range(2)] for learner in map(self.learner, devices)
        ]
        loss_error = np.abs(np.divide(*losses) - 1).max()
        print(f"against the CPU: probabilities within {error:.4f}, cosine {cosine:.5f}, losses within {loss_error:.2%}")
        if not (error <= MAX_PROBABILITY_ERROR and cosine >= MIN_COSINE and loss_error <= MAX_LOSS_ERROR):
            raise SystemExit("The device's results differ too much from the CPU's.")

    def rate(self, collate: Callable, consume: Callable[[Iterable], Iterator], pin: bool = False) -> float:
        """Photos/s once the loader's prefetched batches are used up and cuDNN has chosen its kernels."""
        warm_up = 2 * CORES
        jpegs = [self.jpegs[n % len(self.jpegs)] for n in range((warm_up + self.batches) * self.batch_size)]
        loader = DataLoader(jpegs, self.batch_size, num_workers=max(CORES - 1, 1), collate_fn=collate, pin_memory=pin)
        times = []
        for done, _ in enumerate(consume(loader), start=1):
            if done in (warm_up, warm_up + self.batches):
                torch.get_device_module(self.device).synchronize()
                times.append(time.perf_counter())
        return self.batches * self.batch_size / (times[1] - times[0])

    def our_scoring(self) -> float:
        """The scoring actor's own pipeline: threads decode into pinned buffers."""
        pipeline = DecodingPipeline(self.engine(self.device), self.size, CORES)
        jpegs = [self.jpegs[n % len(self.jpegs)] for n in range(self.batch_size)]
        pipeline([jpegs] * 2)  # cuDNN chooses its kernels
        started = time.perf_counter()
        pipeline([jpegs] * self.batches)
        return self.batches * self.batch_size / (time.perf_counter() - started)

    def our_training(self) -> float:
        learner = self.learner(self.device)
        return self.rate(
            lambda jpegs: torch.from_numpy(decode_augmented(jpegs, self.size, np.random.default_rng())),
            lambda batches: (learner.step(images.numpy(), self.truth, 1e-5) for images in batches),
        )

    def plain(self, training: bool) -> float:
        """Pillow and float transforms in the workers, pinned memory, and fp32."""
        side = uncropped_size(self.size) if training else self.size
        augment = [transforms.RandomCrop(self.size), transforms.RandomHorizontalFlip()] * training
        to_input = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
        transform = transforms.Compose([transforms.Resize((side, side)), *augment, *to_input])
        classifier = copy.deepcopy(self.classifier).to(self.device).train(training)
        optimizer, truth = torch.optim.AdamW(classifier.parameters(), 1e-5), torch.tensor(self.truth).to(self.device)

        def step(images: torch.Tensor) -> object:
            with torch.set_grad_enabled(training):
                embeddings = classifier.backbone(images.to(self.device, non_blocking=True))
                logits = classifier.head(embeddings)
            if not training:
                return logits.sigmoid().cpu(), embeddings.cpu()
            optimizer.zero_grad()
            masked_loss(logits, truth).backward()
            return optimizer.step()

        def collate(jpegs: list[bytes]) -> torch.Tensor:
            return torch.stack([transform(Image.open(io.BytesIO(jpeg)).convert("RGB")) for jpeg in jpegs])

        return self.rate(collate, partial(map, step), pin=self.device.type == "cuda")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, nargs="?")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--backbone", default="resnet50")
    for name, default in (("size", 224), ("batch-size", 256), ("batches", 150)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no GPU")
    benchmark = Benchmark(options)
    benchmark.check()
    name = torch.cuda.get_device_name() if options.device == "cuda" else "CPU"
    print(f"\n| {name}, {CORES} cores, photos/s | ours | plain PyTorch | ratio |\n|---|---|---|---|")
    for work, ours in (("scoring", benchmark.our_scoring()), ("training", benchmark.our_training())):
        plain = benchmark.plain(training=work == "training")
        print(f"| {work} | {ours:,.0f} | {plain:,.0f} | {ours / plain:.1f} |", flush=True)


if __name__ == "__main__":
    main()
