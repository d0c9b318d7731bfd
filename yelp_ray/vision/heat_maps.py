"""Where a network looked: Grad-CAM at its last feature map."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from yelp_ray.vision.network import ScoringNetwork


def heat_maps(network: ScoringNetwork, image: np.ndarray, directions: np.ndarray, of_embedding: bool) -> np.ndarray:
    """For each column of `directions`, a map of what raised the photo's scores along it, and what lowered them.

    `image` is the whole photo at the network's own size, also for one that scores five crops.
    """
    features: dict[int, Tensor] = {}

    def keep_if_map(member: int, output: object) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2] == output.shape[3] > 1:
            features[member] = output

    hooks = [
        layer.register_forward_hook(lambda _, __, output, n=n: keep_if_map(n, output))
        for n, member in enumerate(network.members)
        for name, layer in member.named_modules()
        if "attn" not in name  # attention weights are square too, but are not feature maps
    ]
    try:
        scores = network.requires_grad_(False).combine(
            torch.tensor(image[None], dtype=torch.float32, requires_grad=True), crops=1
        )
    finally:
        for hook in hooks:
            hook.remove()

    activations = list(features.values())
    side = max(activation.shape[2] for activation in activations)
    maps = []
    for score in scores[-1 if of_embedding else 0][0] @ torch.tensor(directions, dtype=torch.float32):
        gradients = torch.autograd.grad(score, activations, retain_graph=True)
        # Average over positions: under CLIP's attention pooling, the gradient at a single position is noise.
        weights = [gradient.mean(dim=(2, 3), keepdim=True) for gradient in gradients]
        contributions = [
            (x.detach() * weight).sum(dim=1, keepdim=True) for x, weight in zip(activations, weights, strict=True)
        ]
        maps.append(
            torch.cat(
                [functional.interpolate(contribution, side, mode="bilinear") for contribution in contributions]
            ).sum(dim=(0, 1))
        )
    return torch.stack(maps).numpy()
