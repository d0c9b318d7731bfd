"""Making the network that a recipe asks for: frozen, or fine-tuned if that is proven better."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business.dev_metrics import is_proven_better
from yelp_ray.cluster.plan import Placement, Plan
from yelp_ray.common.progress import log
from yelp_ray.recipes.schema import Recipe, Training
from yelp_ray.score.stage import score
from yelp_ray.store.damage import read_card
from yelp_ray.store.models import StoredNetwork
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.train.data import TrainingData
from yelp_ray.train.described import prior_from
from yelp_ray.train.fit_head import DevResult, FittedProbe, StoredHeadFit, probe_embeddings
from yelp_ray.train.job import RunFiles, TrainingJob, make_job, run_files
from yelp_ray.train.launch import train_with_progress
from yelp_ray.train.pretrained import fetch_pretrained, frozen_network
from yelp_ray.train.tracking import TrackedRun

# Quantising and checking cost about as much as int8 saves on this many photos.
MIN_PHOTOS_FOR_INT8 = 4_000


@dataclass
class NetworkMaker:
    """Builds a recipe's network. Each step reuses finished work, and resumes unfinished work."""

    store: Store
    data: TrainingData
    plan: Plan
    tracked: TrackedRun = field(default_factory=TrackedRun)
    photos_scored: Counter[str] = field(default_factory=Counter)
    """The number of photos scored, by network id."""
    _probes: dict[tuple[object, ...], FittedProbe] = field(default_factory=dict)

    def network(self, recipe: Recipe) -> StoredNetwork:
        """The network that a model of this recipe ships. Its card has the record of any fine-tuning."""
        # Recipes that differ only in `Deciding` keys share a network, so changing those keys needs no new scoring.
        if chosen := self.store.trained_network(self.data.training_id(recipe)):
            return chosen
        if not self.data.trains_network(recipe):
            return self._frozen(recipe).with_records([])

        files = self._train_runs(recipe)
        records = [read_card(run.record) for run in files]
        is_fine_tuned = any(record["fine_tuned"] for record in records)
        if recipe.has_probe and all(record["kept_epoch"] == 1 for record in records):
            return self._frozen(recipe).with_records(records)
        trained = self._exported(recipe, files)
        if not (is_fine_tuned and recipe.must_prove_fine_tuning):
            return trained

        frozen = self._frozen(recipe).with_records(records)
        tuned_dev, frozen_dev = self.dev_result(recipe, trained), self.dev_result(recipe, frozen)
        is_proven = (
            is_proven_better(tuned_dev.losses, frozen_dev.losses, tuned_dev.groups) and tuned_dev.f1 >= frozen_dev.f1
        )
        log.info(
            "train: under the business head, fine-tuning has dev loss %.3f and F1 %.3f, and the frozen backbone %.3f "
            "and %.3f: %s",
            *(tuned_dev.losses.mean(), tuned_dev.f1, frozen_dev.losses.mean(), frozen_dev.f1),
            "keeping the fine-tuned network" if is_proven else "no proven gain, so the backbone stays frozen",
        )
        comparison = {
            name: {"dev_loss": float(result.losses.mean()), "dev_f1": result.f1}
            for name, result in (("fine_tuned", tuned_dev), ("frozen", frozen_dev))
        }
        return (trained if is_proven else frozen).with_card(comparison=comparison)

    def scores(self, network: StoredNetwork, photos: pd.Index) -> Table:
        self.store.mark_in_use(self.store.scores_folder(network.id))
        scored = score(self.store, self.data.photo_table, photos, network, self.plan)
        self.photos_scored[network.id] += scored.photos
        return scored.table

    def head_fit(
        self, recipe: Recipe, network: StoredNetwork, data: TrainingData, ships: bool = False
    ) -> StoredHeadFit:
        scores = self.scores(network, data.photos)
        probe = self.probe(recipe, network).probe if network.is_frozen and data.split(recipe).dev.any() else None
        prior = prior_from(self.store.root, data, recipe, scores) if data.descriptions and network.is_frozen else None
        return StoredHeadFit(data, recipe, scores, probe, network.is_fine_tuned, prior, ships)

    def dev_result(self, recipe: Recipe, network: StoredNetwork) -> DevResult:
        """Dev metrics of the head that would ship, on sampled photos. After fine-tuning, it calibrates on dev alone."""
        return self.head_fit(recipe, network, self.data.sample(recipe)).dev_result()

    def probe(self, recipe: Recipe, frozen: StoredNetwork, backbone: str | None = None) -> FittedProbe:
        """The linear probe on the whole embedding, or on one backbone's part of it."""
        members = frozen.card["members"]
        part = _backbone_part(members, backbone) if backbone and len(members) > 1 else None
        key = frozen.id, part and backbone, recipe.photos_per_business
        if key not in self._probes:
            scores = self.scores(frozen, self.data.sample(recipe).photos)
            self._probes[key] = probe_embeddings(self.data, recipe, scores, part)
        return self._probes[key]

    def first_probe(self, recipe: Recipe, run: Training) -> FittedProbe | None:
        return self.probe(recipe, self._frozen(recipe), run.backbone[0]) if run.has_probe else None

    def job(self, recipe: Recipe, run: Training, placement: Placement) -> TrainingJob:
        pretrained, probe = fetch_pretrained(self.store, run), self.first_probe(recipe, run)
        return make_job(self.store, self.data, run, pretrained, probe, placement, recipe.score_batch_size)

    def _frozen(self, recipe: Recipe) -> StoredNetwork:
        return frozen_network(self.store, self.data, recipe, self._tries_int8(recipe))

    def _train_runs(self, recipe: Recipe) -> list[RunFiles]:
        runs = recipe.training_runs()
        files = [run_files(self.store, self.data, run) for run in runs]
        unfinished = [number for number, its_files in enumerate(files) if not its_files.is_finished()]
        for its_files in files:
            self.store.mark_in_use(its_files.folder)
        # Prepare every job first, so that missing weights raise an error before any training starts.
        for number, job in [(number, self.job(recipe, runs[number], self.plan.training())) for number in unfinished]:
            train_with_progress(job, on_epoch=partial(self.tracked.log_epoch, run=number))
        return files

    def _exported(self, recipe: Recipe, files: list[RunFiles]) -> StoredNetwork:
        network = StoredNetwork(self.store.work_folder(f"network-{self.data.training_id(recipe)}"))
        self.store.mark_in_use(network.folder)
        if network.exists():
            network.check_files()
            return network
        from yelp_ray.train.export import export_trained  # imports torch, which fitting heads never needs

        return network.finish(export_trained(network.folder, files, self.data, recipe, self._tries_int8(recipe)))

    def _tries_int8(self, recipe: Recipe) -> bool:
        if recipe.precision != "auto":
            return recipe.precision == "int8"
        is_worth_it = not self.plan.gpus and self.data.photo_table.count() * recipe.crops >= MIN_PHOTOS_FOR_INT8
        return is_worth_it and bool(self.data.split(recipe).dev.any())  # its check needs answers


def _backbone_part(members: list[dict[str, Any]], backbone: str) -> Callable[[np.ndarray], np.ndarray]:
    """An ensemble concatenates its members' embeddings. Returns a function that extracts and renormalises one."""
    number = [member["backbone"] for member in members].index(backbone)
    start = sum(member["width"] for member in members[:number])

    def cut(embeddings: np.ndarray) -> np.ndarray:
        part = embeddings[:, start : start + members[number]["width"]]
        return part / np.linalg.norm(part, axis=1, keepdims=True)

    return cut
