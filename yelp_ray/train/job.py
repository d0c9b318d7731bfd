"""One run's training: its inputs, and the files in which it keeps its progress."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from yelp_ray.cluster.plan import Placement
from yelp_ray.recipes.schema import Stage, Training
from yelp_ray.store.damage import check_safetensors
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.fit_head import FittedProbe

CPU_SCORING_BATCH_SIZE = 16  # larger batches are slower on a CPU


@dataclass(frozen=True)
class RunFiles:
    folder: Location

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.safetensors"

    @property
    def weights(self) -> Location:
        return self.folder / "kept.safetensors"

    @property
    def record(self) -> Location:
        """Written last, when the run has finished."""
        return self.folder / "run.json"

    def is_finished(self) -> bool:
        if not self.record.exists():
            return False
        if not self.weights.exists():
            self.record.remove()  # `gc` has taken the weights, so the run must be repeated
            return False
        check_safetensors(self.weights)
        return True


@dataclass(frozen=True)
class TrainingJob:
    training: Training
    files: RunFiles
    pretrained: Location
    photos_folder: Location
    train: pd.DataFrame
    dev: pd.DataFrame
    """Both have the columns `business`, `photo`, and the `file`, `offset` and `size` of the photo's bytes."""
    truth: np.ndarray
    placement: Placement
    probe: FittedProbe | None
    """The first epoch, if the recipe starts with one. It was fitted on stored embeddings."""
    dev_batch_size: int

    @cached_property
    def epochs(self) -> list[tuple[Stage, int]]:
        return self.training.epoch_plan(self.train["business"].nunique())

    @cached_property
    def epoch_photos(self) -> int:
        return int(self.train["business"].value_counts().clip(upper=self.training.photos_per_business).sum())

    @property
    def batch_size(self) -> int:
        return self.training.batch_size_on(self.placement.gpus * self.placement.workers, self.epoch_photos)

    @property
    def photo_passes(self) -> int:
        """How many times a photo goes through the network, if every epoch is run."""
        return sum(not stage.probe for stage, _ in self.epochs) * (self.epoch_photos + len(self.dev))


def run_files(store: Store, data: TrainingData, run: Training) -> RunFiles:
    return RunFiles(store.work_folder(f"run-{data.run_id(run)}"))


def make_job(
    store: Store,
    data: TrainingData,
    run: Training,
    pretrained: Location,
    probe: FittedProbe | None,
    placement: Placement,
    score_batch_size: int,
) -> TrainingJob:
    split, locations = data.split(run), data.locations
    sampled = locations.loc[data.sample(run).pairs.index]
    return TrainingJob(
        run,
        run_files(store, data, run),
        pretrained,
        data.photo_table.folder,
        train=locations[split.train[locations["business"]]],
        dev=sampled[split.dev[sampled["business"]]],
        truth=data.truth.to_numpy(np.float32),
        placement=placement,
        probe=probe,
        dev_batch_size=score_batch_size if placement.gpus else min(score_batch_size, CPU_SCORING_BATCH_SIZE),
    )
