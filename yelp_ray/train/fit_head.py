"""Fitting the probe and the business head from stored scores, without running a network or Ray."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from yelp_ray.business.cross_fit import HeadFit, HeadRows, bounded_sample
from yelp_ray.business.dev_metrics import dev_metrics
from yelp_ray.business.head import BusinessHead, reduction_of
from yelp_ray.business.metrics import log_loss_per_row, mean_f1
from yelp_ray.business.pooling import Pooled, with_sub_bags
from yelp_ray.business.prior import Prior
from yelp_ray.business.probe import Probe, fit_probe
from yelp_ray.recipes.schema import Recipe, Training
from yelp_ray.store.photos import locate
from yelp_ray.store.scores import Transform, read_scores, reduce_scores
from yelp_ray.store.table import Table
from yelp_ray.train.data import TrainingData

MAX_PROBE_PHOTOS = 30_000


@dataclass
class FittedProbe:
    probe: Probe
    figures: dict[str, Any]
    """Metrics in the format of an epoch's. The probe counts as the first epoch."""


@dataclass
class DevResult:
    """How a head did on dev businesses that it had not seen."""

    losses: np.ndarray
    f1: float
    groups: np.ndarray


def probe_embeddings(
    data: TrainingData, training: Training, scores: Table, transform: Transform | None = None
) -> FittedProbe:
    """Fit the photo head on a frozen backbone's stored embeddings."""
    truth, split, pairs = data.truth.to_numpy(np.float32), data.split(training), data.sample(training).pairs

    def read(businesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = pairs[businesses[pairs["business"]]]
        if len(rows) > MAX_PROBE_PHOTOS:
            rows = rows.sample(MAX_PROBE_PHOTOS, random_state=0)
        return read_scores(scores, rows["photo"], "embedding", transform), rows["business"].to_numpy()

    (embeddings, owners), (dev_embeddings, dev_owners) = read(split.train), read(split.dev)
    probe = fit_probe(embeddings, truth[owners], dev_embeddings, truth[dev_owners])
    loss = float(log_loss_per_row(probe(embeddings), truth[owners]).mean())
    dev = dev_metrics(probe(dev_embeddings), dev_owners, truth).as_record()
    return FittedProbe(probe, {"epoch": 1, "frozen": True, "image_size": training.image_size, "loss": loss, **dev})


class StoredHeadFit:
    """A business head over one network's scores. `probe` is given if that network is a frozen backbone.

    A head that `ships` learns from the holdout too, if it can be cross-validated instead.
    """

    def __init__(
        self,
        data: TrainingData,
        recipe: Recipe,
        scores: Table,
        probe: Probe | None,
        is_fine_tuned: bool,
        prior: Prior | None = None,
        ships: bool = False,
    ) -> None:
        self.data, self.scores, self.split, self._probe = data, scores, data.split(recipe), probe
        self.learns_from_all = ships and _is_unbiased_on_train(recipe, is_fine_tuned)
        self.rows = head_rows(data, recipe, is_fine_tuned, self.learns_from_all)
        self.unvalidated, truth = data.unvalidated, data.truth.to_numpy(np.float64)
        self.checked_truth = np.where(data.truth.columns.isin(self.unvalidated), np.nan, truth)

        if prior and data.pairs.empty:
            self._pooled = Pooled(np.empty(0, int), np.empty(0, int), prior.embeddings[:0])
        else:
            self._pooled = self._pool(recipe)
        self.photos = self._pooled.counts[: len(truth)]
        self._fit_on = partial(HeadFit, recipe.pooling, recipe.thresholds, self._pooled, truth, prior=prior)
        self._fit = self._fit_on(self.rows)
        self.head: BusinessHead = self._fit.head
        if probe:
            self.head = replace(self.head, probe_weights=probe.weights, probe_bias=probe.bias)

    def _pool(self, recipe: Recipe) -> Pooled:
        pools_embeddings = recipe.pooling == "embedding"
        bags = with_sub_bags(self.data.pairs, self.rows.validation & pools_embeddings)
        links = locate(self.scores, bags["photo"]).assign(bag=bags["bag"].to_numpy())
        column, transform = ("embedding", None) if pools_embeddings else self._photo_probabilities
        return reduce_scores(self.scores.folder, links, column, reduction_of(recipe.pooling), transform)

    @property
    def _photo_probabilities(self) -> tuple[str, Transform | None]:
        return ("embedding", self._probe) if self._probe else ("probabilities", None)

    def photo_probabilities(self) -> np.ndarray:
        return read_scores(self.scores, self.data.pairs["photo"], *self._photo_probabilities)

    def head_without(self, businesses: np.ndarray) -> BusinessHead:
        """The whole fit again, with no answer of these businesses in any step of it."""
        rows, others = self.rows, ~businesses
        return self._fit_on(
            HeadRows(rows.fit & others, rows.validation & others, np.zeros_like(others), rows.groups)
        ).head

    def predict(self, head: BusinessHead, businesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._pooled.values[: len(businesses)]
        evidence = head.evidence(values) if head.pooling == "embedding" else values
        probabilities = head.probabilities(evidence[businesses], self.photos[businesses])
        return probabilities, probabilities > head.thresholds

    def dev_predictions(self) -> tuple[np.ndarray, np.ndarray]:
        return self._fit.cross_validate()

    def dev_result(self) -> DevResult:
        (probabilities, decisions), truth = self.dev_predictions(), self.checked_truth[self.rows.dev]
        return DevResult(
            log_loss_per_row(probabilities, truth), mean_f1(decisions, truth), self.rows.groups[self.rows.dev]
        )


def head_rows(data: TrainingData, recipe: Recipe, is_fine_tuned: bool, learns_from_all: bool = False) -> HeadRows:
    split, truth = data.split(recipe), data.truth.to_numpy()
    fit = ~split.holdout | learns_from_all
    unseen = fit if _is_unbiased_on_train(recipe, is_fine_tuned) else split.dev
    validation = split.train if recipe.fit_on == "training" else unseen
    validation, dev = (bounded_sample(rows, truth, data.groups) for rows in (validation, split.dev))
    return HeadRows(fit, validation, dev, data.groups)


def _is_unbiased_on_train(recipe: Recipe, is_fine_tuned: bool) -> bool:
    """A network's scores on its own training photos are optimistic, unless they are a frozen backbone's embeddings."""
    return recipe.pooling == "embedding" and not is_fine_tuned
