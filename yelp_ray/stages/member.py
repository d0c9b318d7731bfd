"""One member's training: its inputs, and the files in which it keeps its progress."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.errors import InputError
from yelp_ray.hashing import content_hash, short_id
from yelp_ray.recipes.schema import Stage, Training
from yelp_ray.stages.plan import Placement
from yelp_ray.stages.training_data import TrainingData, read_weights_file
from yelp_ray.store.location import Location
from yelp_ray.store.store import PRETRAINED, Store


@dataclass(frozen=True)
class MemberFiles:
    folder: Location

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.safetensors"

    @property
    def weights(self) -> Location:
        return self.folder / "kept.safetensors"

    @property
    def record(self) -> Location:
        """Written last, when the member has finished."""
        return self.folder / "member.json"


@dataclass(frozen=True)
class MemberJob:
    training: Training
    files: MemberFiles
    pretrained: Location
    photos_folder: Location
    train: pd.DataFrame
    dev: pd.DataFrame
    """As `train`: `business`, `photo`, and the `file` and `row` that hold it."""
    truth: np.ndarray
    placement: Placement

    @property
    def epochs(self) -> list[tuple[Stage, int]]:
        return self.training.epoch_plan(self.train["business"].nunique())

    @property
    def photo_passes(self) -> int:
        """How many times a photo goes through the network, if every epoch is run."""
        sampled = self.train["business"].value_counts().clip(upper=self.training.photos_per_business).sum()
        return len(self.epochs) * int(sampled + len(self.dev))


def member_files(store: Store, data: TrainingData, member: Training) -> MemberFiles:
    return MemberFiles(store.work_folder(data.member_id(member)))


def make_job(
    store: Store, data: TrainingData, places: pd.DataFrame, member: Training, placement: Placement
) -> MemberJob:
    split = data.split(member)
    return MemberJob(
        member,
        member_files(store, data, member),
        _fetch_pretrained(store, member),
        data.photo_table.folder,
        train=places[split.train[places["business"]]],
        dev=places[split.dev[places["business"]]].sort_values(["file", "row"]),
        truth=data.truth.to_numpy(np.float32),
        placement=placement,
    )


def _fetch_pretrained(store: Store, member: Training) -> Location:
    """The driver gets the weights once and leaves them in the store, where all workers find them."""
    name, size = member.backbone[0], member.image_size
    content = read_weights_file(member.weights) if member.weights else b""
    sizes = sorted({size, *(stage.image_size or size for stage in member.stages)})
    file = store.work_folder(PRETRAINED) / f"{short_id(name, size, sizes, content_hash(content))}.safetensors"
    if file.exists():
        return file

    from yelp_ray.vision import backbones
    from yelp_ray.vision.network import to_safetensors

    if member.weights:
        backbone = backbones.backbone_from_file(name, size, member.weights, content)
    else:
        backbone = backbones.download_backbone(name, size)
    if len(sizes) > 1 and backbones.has_fixed_size(backbone):
        raise InputError(f"{name} takes one image size, but the recipe uses {sizes}. Choose another of either.")
    file.write_bytes(to_safetensors(backbone.state_dict()))
    return file
