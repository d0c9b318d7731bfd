"""What the peers share: a network from timm, torchvision's transforms, and how the sustained rate is measured."""

import io
import os
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import transforms

CORES = len(os.sched_getaffinity(0))
BACKBONE, SIZE = os.environ.get("PEER_BACKBONE", "resnet50"), int(os.environ.get("PEER_IMAGE_SIZE", 224))
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TO_INPUT = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)
FOR_SCORING = transforms.Compose([transforms.Resize((SIZE, SIZE)), TO_INPUT])
FOR_TRAINING = transforms.Compose(
    [transforms.Resize((256, 256)), transforms.RandomCrop(224), transforms.RandomHorizontalFlip(), TO_INPUT]
)


def classifier() -> torch.nn.Module:
    return timm.create_model(BACKBONE, pretrained=True, num_classes=9)


def open_photo(jpeg: bytes) -> Image.Image:
    return Image.open(io.BytesIO(jpeg)).convert("RGB")


def parquet_files(folder: str) -> list[str]:
    return sorted(map(str, Path(folder).glob("*.parquet")))


class Scorer(torch.nn.Module):
    """Gives what `yelp-ray score` gives: probabilities and an embedding."""

    def __init__(self, threads: int) -> None:
        super().__init__()
        torch.set_num_threads(threads)
        self.network = classifier().eval().to(DEVICE)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        embeddings = self.network.forward_head(self.network.forward_features(images), pre_logits=True)
        return self.network.get_classifier()(embeddings).sigmoid().float(), embeddings.float()

    @torch.inference_mode()
    def columns(self, images: np.ndarray) -> dict[str, np.ndarray]:
        probabilities, embeddings = (values.cpu().numpy() for values in self(torch.tensor(images, device=DEVICE)))
        return {"probabilities": probabilities, "embedding": embeddings, "done_at": np.full(len(images), time.time())}


def sustained(done_at: np.ndarray) -> float:
    """Photos/s from the first results on."""
    return float((done_at > done_at.min()).sum() / np.ptp(done_at))
