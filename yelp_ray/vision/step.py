"""The training step. It is the same on a CPU and a GPU, alone and under DDP."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

from yelp_ray.vision.devices import to_device, training_autocast
from yelp_ray.vision.network import PhotoClassifier


def masked_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Binary cross-entropy, summed over the known labels and averaged over photos."""
    losses = functional.binary_cross_entropy_with_logits(logits.float(), truth.nan_to_num(), reduction="none")
    return (losses * ~truth.isnan()).sum(dim=1).mean()


class Learner:
    """Trains a classifier's head and the top `unfreeze` share of its backbone's layers."""

    def __init__(
        self,
        classifier: PhotoClassifier,
        *,
        unfreeze: float,
        head_rate_factor: float,
        weight_decay: float,
        update_batch_norm: bool,
    ) -> None:
        self.classifier = classifier
        self.device = classifier.mean.device
        layers = [layer for layer in classifier.backbone.modules() if list(layer.parameters(recurse=False))]
        first_trained = round(len(layers) * (1 - unfreeze))
        for position, layer in enumerate(layers):
            for parameter in layer.parameters(recurse=False):
                parameter.requires_grad = position >= first_trained
        self._fixed_norms = [
            layer
            for position, layer in enumerate(layers)
            if isinstance(layer, nn.modules.batchnorm._BatchNorm)
            and (position < first_trained or not update_batch_norm)
        ]

        trained = [parameter for parameter in classifier.backbone.parameters() if parameter.requires_grad]
        groups = [
            {"params": trained, "rate_factor": 1.0},
            {"params": list(classifier.head.parameters()), "rate_factor": head_rate_factor},
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)
        self._module: nn.Module = classifier
        if distributed.is_initialized() and distributed.get_world_size() > 1:
            self._module = nn.parallel.DistributedDataParallel(classifier, gradient_as_bucket_view=True)

    def start_epoch(self) -> None:
        self.classifier.train()
        for layer in self._fixed_norms:
            layer.eval()

    def step(self, images: np.ndarray, truth: np.ndarray, learning_rate: float) -> Tensor:
        """Returns the loss on the device, so that the caller need not wait for it."""
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate * group["rate_factor"]
        self.optimizer.zero_grad()
        with training_autocast(self.device):
            logits, _ = self._module(to_device(images, self.device))
        loss = masked_loss(logits, to_device(truth, self.device))
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def optimizer_tensors(self) -> dict[str, Tensor]:
        state = self.optimizer.state_dict()["state"]
        return {f"{index}.{name}": x for index, moments in state.items() for name, x in moments.items()}

    def restore_optimizer(self, tensors: dict[str, Tensor]) -> None:
        parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        for key, saved in tensors.items():
            index, name = key.split(".")
            parameter = parameters[int(index)]
            # The fused optimizer needs each moment in the memory layout of its parameter.
            value = saved.to(self.device) if name == "step" else torch.empty_like(parameter).copy_(saved)
            self.optimizer.state[parameter][name] = value


@torch.no_grad()
def predict(classifier: PhotoClassifier, batches: Iterable[np.ndarray]) -> np.ndarray:
    """Each photo's probabilities."""
    classifier.eval()
    device = classifier.mean.device
    with training_autocast(device):
        logits = [classifier(to_device(images, device))[0].float() for images in batches]
    return torch.cat([torch.empty(0, classifier.labels, device=device), *logits]).sigmoid().cpu().numpy()
