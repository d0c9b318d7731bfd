"""The networks: one that is trained, and one or more of those wrapped for scoring."""

from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from yelp_ray.vision.backbones import create_backbone, normalisation


def to_safetensors(tensors: dict[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: x.detach().cpu().contiguous() for name, x in tensors.items()})


class PhotoClassifier(nn.Module):
    """A backbone and a linear head. It takes uint8 images, and returns logits and embeddings."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: str, image_size: int, labels: int) -> None:
        super().__init__()
        self.backbone = create_backbone(backbone, image_size)
        for name, values in zip(("mean", "std"), normalisation(self.backbone), strict=True):
            self.register_buffer(name, 255 * torch.tensor(values).view(1, 3, 1, 1))
        with torch.no_grad():
            width = self.backbone.eval()(torch.zeros(1, 3, image_size, image_size)).shape[1]
        self.head = nn.Linear(width, labels)
        nn.init.xavier_uniform_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # The permuted view of a decoded batch is channels-last already.
        embeddings = self.backbone((images.permute(0, 3, 1, 2).float() - self.mean) / self.std)
        return self.head(embeddings), embeddings


class ScoringNetwork(nn.Module):
    """Gives each photo its probabilities and a unit-length embedding, over all crops and members."""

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
        members = [PhotoClassifier(member["backbone"], size, labels) for member in card["members"]]
        network = cls(members, torch.zeros(len(members), labels), size, card["crops"])
        network.load_state_dict(safetensors.torch.load(weights))
        return network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return self.combine(images if self.crops == 1 else five_crops(images, self.image_size), self.crops)

    def combine(self, images: Tensor, crops: int) -> tuple[Tensor, Tensor]:
        """`images` holds a whole batch for each crop."""

        def mean_over_crops(values: Tensor) -> Tensor:
            return values.reshape(crops, -1, values.shape[1]).mean(dim=0)

        probabilities, embeddings = [], []
        for member in self.members:
            logits, features = member(images)
            probabilities.append(mean_over_crops(logits.float().sigmoid()))
            embeddings.append(mean_over_crops(functional.normalize(features.float())))
        combined = (torch.stack(probabilities, dim=1) * self.votes).sum(dim=1)
        return combined, functional.normalize(torch.cat(embeddings, dim=1))


def five_crops(images: Tensor, size: int) -> Tensor:
    """The four corners and the centre, one whole batch after another."""
    far = images.shape[1] - size
    corners = (0, 0), (0, far), (far, 0), (far, far), (far // 2, far // 2)
    return torch.cat([images[:, top : top + size, left : left + size] for top, left in corners])
