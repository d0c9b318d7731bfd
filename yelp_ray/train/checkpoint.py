"""The training state between epochs. It is one file, replaced atomically, so it is never partly written."""

import json
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from yelp_ray.store.damage import reading
from yelp_ray.store.location import Location
from yelp_ray.vision.network import to_safetensors

_GROUPS = ("weights", "kept_weights", "optimizer")


@dataclass
class Checkpoint:
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of each finished epoch."""
    kept_epoch: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    kept_weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)

    @property
    def kept(self) -> dict[str, Any]:
        return self.history[self.kept_epoch]

    def write(self, file: Location) -> None:
        tensors = {f"{group}/{name}": x for group in _GROUPS for name, x in getattr(self, group).items()}
        facts = json.dumps({name: value for name, value in vars(self).items() if name not in _GROUPS})
        tensors["facts"] = torch.frombuffer(bytearray(facts.encode()), dtype=torch.uint8)
        file.write_bytes(to_safetensors(tensors))

    @classmethod
    def read(cls, file: Location) -> "Checkpoint":
        """The state in the file or, without one, the state before the first epoch."""
        if not file.exists():
            return cls()
        with reading(file):
            tensors = safetensors.torch.load(file.read_bytes())
        checkpoint = cls(**json.loads(tensors.pop("facts").numpy().tobytes()))
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            getattr(checkpoint, group)[name] = tensor
        return checkpoint
