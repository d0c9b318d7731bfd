"""The classifier that is trained, and the scoring network, which wraps one or more classifiers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from yelp_ray.vision.backbones import create_backbone, embedding_width, normalisation


def to_safetensors(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: x.detach().cpu().contiguous() for name, x in tensors.items()})


class PhotoClassifier(nn.Module):
    """A backbone and a linear head. It takes uint8 images, and returns logits and embeddings.

    With no labels it has no head, and its logits have no columns. With `unit_features`, the head reads the embedding
    normalised, as it is stored, so that it can be initialised from a probe fitted on stored embeddings.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, image_size: int, labels: int, unit_features: bool = False) -> None:
        super().__init__()
        self.backbone, self.unit_features, self.labels = backbone, unit_features, labels
        for name, values in zip(("mean", "std"), normalisation(self.backbone), strict=True):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        self.width = embedding_width(backbone, image_size)
        if labels:
            self.head = nn.Linear(self.width, labels)
            nn.init.xavier_uniform_(self.head.weight)
            nn.init.zeros_(self.head.bias)

    @classmethod
    def named(cls, backbone: str, image_size: int, labels: int, unit_features: bool = False) -> "PhotoClassifier":
        """The architecture alone, with random weights."""
        return cls(create_backbone(backbone, image_size), image_size, labels, unit_features)

    @classmethod
    def pretrained(
        cls, backbone: str, image_size: int, labels: int, weights: bytes, unit_features: bool = False
    ) -> "PhotoClassifier":
        """`weights` are the backbone's, as safetensors."""
        classifier = cls.named(backbone, image_size, labels, unit_features)
        classifier.backbone.load_state_dict(safetensors.torch.load(weights))
        return classifier

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # The permuted view of a decoded batch is channels-last already.
        embeddings = self.backbone((images.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        if not self.labels:
            return embeddings[:, :0], embeddings
        if not self.unit_features:
            return self.head(embeddings), embeddings
        # A probe's logits are small differences of large terms, which half precision would lose.
        with torch.autocast(images.device.type, enabled=False):
            return self.head(functional.normalize(embeddings.float()) * self.width**0.5), embeddings

    @torch.no_grad()
    def start_from_probe(self, weights: np.ndarray, bias: np.ndarray) -> None:
        self.head.weight.copy_(torch.tensor(weights.T / self.width**0.5))
        self.head.bias.copy_(torch.tensor(bias))


class ScoringNetwork(nn.Module):
    """Combines all crops and members into a unit-length embedding and, if it has labels, probabilities."""

    votes: Tensor
    """How much each member counts for each label. Each column sums to 1."""

    def __init__(self, members: Sequence[PhotoClassifier], votes: Tensor, image_size: int, crops: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer("votes", votes)
        self.image_size = image_size
        self.crops = crops
        self.eval()

    @classmethod
    def load(cls, card: dict[str, Any], weights: bytes) -> "ScoringNetwork":
        size, labels = card["image_size"], len(card["labels"])
        members = [
            PhotoClassifier.named(member["backbone"], size, labels, member.get("unit_features", False))
            for member in card["members"]
        ]
        network = cls(members, torch.zeros(len(members), labels), size, card["crops"])
        network.load_state_dict(safetensors.torch.load(weights))
        return network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """The embeddings are the last output, and the probabilities, if any, the first."""
        return self.combine(images if self.crops == 1 else five_crops(images, self.image_size), self.crops)

    def combine(self, images: Tensor, crops: int) -> tuple[Tensor, ...]:
        """`images` holds a whole batch for each crop."""

        def mean_over_crops(values: Tensor) -> Tensor:
            return values.reshape(crops, -1, values.shape[1]).mean(dim=0)

        logits, features = zip(*(member(images) for member in self.members), strict=True)
        embeddings = torch.cat([mean_over_crops(functional.normalize(one.float())) for one in features], dim=1)
        if not self.votes.numel():
            return (functional.normalize(embeddings),)
        probabilities = torch.stack([mean_over_crops(one.float().sigmoid()) for one in logits], dim=1)
        return (probabilities * self.votes).sum(dim=1), functional.normalize(embeddings)


def five_crops(images: Tensor, size: int) -> Tensor:
    """The four corners and the centre, one whole batch after another."""
    far = images.shape[1] - size
    corners = (0, 0), (0, far), (far, 0), (far, far), (far // 2, far // 2)
    return torch.cat([images[:, top : top + size, left : left + size] for top, left in corners])
