"""Fitting and evaluating the probe and the business head from stored scores, without running a network or Ray."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yelp_ray.business import quality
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
    """A business head over one network's scores. `probe` is given if that network is a frozen backbone."""

    def __init__(
        self,
        data: TrainingData,
        recipe: Recipe,
        scores: Table,
        probe: Probe | None,
        is_fine_tuned: bool,
        prior: Prior | None = None,
    ) -> None:
        self._data, self._scores, self._probe = data, scores, probe
        self._truth, self._split = data.truth.to_numpy(np.float64), data.split(recipe)
        self._rows = head_rows(data, recipe, is_fine_tuned)

        if prior and data.pairs.empty:
            self._pooled = Pooled(np.empty(0, int), np.empty(0, int), prior.embeddings[:0])
        else:
            self._pooled = self._pool(recipe)
        self._fit = HeadFit(recipe.pooling, recipe.thresholds, self._pooled, self._truth, self._rows, prior)
        self._unvalidated = data.unvalidated(recipe)
        self._truth = np.where(data.truth.columns.isin(self._unvalidated), np.nan, self._truth)  # they are in no metric
        self.head: BusinessHead = self._fit.head
        if probe:
            self.head = replace(self.head, probe_weights=probe.weights, probe_bias=probe.bias)

    def _pool(self, recipe: Recipe) -> Pooled:
        pools_embeddings = recipe.pooling == "embedding"
        bags = with_sub_bags(self._data.pairs, self._rows.validation & pools_embeddings)
        links = locate(self._scores, bags["photo"]).assign(bag=bags["bag"].to_numpy())
        column, transform = ("embedding", None) if pools_embeddings else self._photo_probabilities
        return reduce_scores(self._scores.folder, links, column, reduction_of(recipe.pooling), transform)

    @property
    def _photo_probabilities(self) -> tuple[str, Transform | None]:
        return ("embedding", self._probe) if self._probe else ("probabilities", None)

    def dev_result(self) -> DevResult:
        (probabilities, decisions), truth = self._fit.cross_validate(), self._truth[self._rows.dev]
        return DevResult(
            log_loss_per_row(probabilities, truth), mean_f1(decisions, truth), self._rows.groups[self._rows.dev]
        )

    def figures(self) -> dict[str, Any]:
        """The metrics that the model's card records."""
        truth, split, head, pairs = self._truth, self._split, self.head, self._data.pairs
        basics = {
            "businesses": {name: int(mask.sum()) for name, mask in vars(split).items()},
            "thresholds": head.thresholds.tolist(),
            "unvalidated": self._unvalidated,
        }
        if not split.holdout.any():
            return basics | {"holdout": None}
        businesses = np.arange(len(truth))
        photos, values = self._pooled.counts[: len(truth)], self._pooled.values[: len(truth)]
        evidence = head.evidence(values) if head.pooling == "embedding" else values
        probabilities, decisions = head.predict(Pooled(businesses, photos, evidence), len(truth))
        photo_probabilities = read_scores(self._scores, pairs["photo"], *self._photo_probabilities)
        return basics | {
            "holdout": quality.holdout_figures(probabilities, decisions, photos, truth, split, self._data.groups),
            "dev_f1": self.dev_result().f1,
            "dev_baselines": quality.baseline_figures(truth[split.train], truth[self._rows.dev]),
            "business_level": quality.level_figures(probabilities, businesses, truth, split, head.thresholds),
            "photo_level": quality.level_figures(photo_probabilities, pairs["business"].to_numpy(), truth, split, None),
        }


def head_rows(data: TrainingData, recipe: Recipe, is_fine_tuned: bool) -> HeadRows:
    split, truth = data.split(recipe), data.truth.to_numpy()
    # A network's scores on its own training photos are optimistic, so thresholds should not be fitted on them.
    # The exception is embeddings from a frozen backbone, which has never seen a label.
    is_unbiased_on_train = recipe.pooling == "embedding" and not is_fine_tuned
    unseen = ~split.holdout if is_unbiased_on_train else split.dev
    validation = split.train if recipe.fit_on == "training" else unseen
    validation, dev = (bounded_sample(rows, truth, data.groups) for rows in (validation, split.dev))
    return HeadRows(~split.holdout, validation, dev, data.groups)
