"""Measuring the head that ships, and fitting the cuts of its promise, on businesses that a head has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from yelp_ray.business.head import BusinessHead
from yelp_ray.business.metrics import mean_f1
from yelp_ray.common.hashing import photo_prefixes
from yelp_ray.common.threads import compute_ahead
from yelp_ray.recipes.schema import Recipe
from yelp_ray.store.scores import read_scores
from yelp_ray.train.fit_head import StoredHeadFit
from yelp_ray.validation import novelty, quality
from yelp_ray.validation.folds import Folds, fold_numbers, folds_to_fit
from yelp_ray.validation.promise import fit_cuts, promise_figures
from yelp_ray.validation.record import ValidationRecord

FITS_AT_ONCE = 3  # each copies the pooled embeddings


class Validation:
    """Cross-validation if the head has learnt from all businesses, and otherwise the holdout."""

    def __init__(self, fit: StoredHeadFit, recipe: Recipe) -> None:
        self._fit, self._data, self._truth = fit, fit.data, fit.checked_truth
        if fit.learns_from_all:
            self._numbers = fold_numbers(self._data.anchors.to_list())
            count = folds_to_fit(self._numbers) if len(self._numbers) else 0
            self._heads = list(
                compute_ahead(fit.head_without, (self._numbers == n for n in range(count)), FITS_AT_ONCE)
            )
        else:
            self._numbers, self._heads = np.where(fit.split.holdout, 0, 1), [fit.head]

        self._probabilities, self._decisions = np.zeros(self._truth.shape), np.zeros(self._truth.shape, bool)
        for fold, head in enumerate(self._heads):
            self._fill(self._numbers == fold, *fit.predict(head, self._numbers == fold))
        self._tested = (self._numbers < len(self._heads)) & ~np.isnan(self._truth).all(axis=1)
        # Dev has chosen a network's epoch, so it is in no reported F1. But the cuts need all the answers there are.
        if (dev := fit.rows.dev & (self._numbers >= len(self._heads))).any():
            self._fill(dev, *(rows[dev[fit.rows.dev]] for rows in fit.dev_predictions()))
        self._unseen, self._targets = self._tested | dev, self._data.precision_targets(recipe)
        self.head = self._with_promise(fit.head)

    def _fill(self, rows: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray) -> None:
        self._probabilities[rows], self._decisions[rows] = probabilities, decisions

    def _with_promise(self, head: BusinessHead) -> BusinessHead:
        if np.isnan(self._targets).all():
            return head
        rows = self._unseen
        yes_above, no_below = fit_cuts(
            self._probabilities[rows], self._truth[rows], self._data.groups[rows], self._targets
        )
        return replace(head, yes_above=yes_above, no_below=no_below)

    def record(self) -> ValidationRecord:
        data = self._data
        pairs = (data.reference if len(data.reference) > len(data.pairs) else data.pairs).drop_duplicates("photo")
        sample = pairs.sort_values("photo")[: novelty.MAX_PHOTOS]  # in the order of hashes, which is a random one
        embeddings = read_scores(self._fit.scores, sample["photo"], "embedding")
        return ValidationRecord(
            Folds.of(data.truth.index.to_list(), self._numbers, data.pairs, self._heads),
            np.where(self._tested[:, None], self._truth, np.nan),
            self._decisions,
            novelty.Familiar.fit(embeddings, sample["business"].to_numpy()),
            photo_prefixes(data.store_photos.to_list()),
        )

    def figures(self) -> dict[str, Any]:
        """The metrics that the model's card records."""
        split = self._fit.split
        return {
            "businesses": {name: int(mask.sum()) for name, mask in vars(split).items()},
            "thresholds": self.head.thresholds.tolist(),
            "unvalidated": self._fit.unvalidated,
            "cross_validated": self._fit.learns_from_all,
            "holdout": self._holdout_figures() if self._tested.any() else None,
            "no_skill": self._labels_without_skill(),
            "promise": self._promise_figures(),
            **(self._dev_figures() if split.dev.any() else {}),
        }

    def _holdout_figures(self) -> dict[str, Any]:
        columns = self._probabilities, self._decisions, self._fit.photos, self._truth, self._data.groups
        baselines = quality.fold_baselines(self._truth, self._numbers, self._tested)
        return quality.holdout_figures(*(rows[self._tested] for rows in columns)) | {"baselines": baselines}

    def _labels_without_skill(self) -> list[str]:
        truth = self._truth[self._unseen]
        has_skill = quality.has_skill(self._probabilities[self._unseen], truth, self._data.groups[self._unseen])
        return self._data.truth.columns[~has_skill & ~np.isnan(truth).all(axis=0)].to_list()

    def _promise_figures(self) -> dict[str, dict[str, Any]]:
        if self.head.yes_above is None or self.head.no_below is None:
            return {}
        answers = self.head.answers(self._probabilities, self._decisions, self._fit.photos)[self._unseen]
        return {
            self._data.labels[n]: {
                "target": float(self._targets[n]),
                **promise_figures(answers[:, n], self._truth[self._unseen, n]),
                "yes_above": float(self.head.yes_above[n]) if self.head.yes_above[n] < 1 else None,
                "no_below": float(self.head.no_below[n]) if self.head.no_below[n] > 0 else None,
            }
            for n in np.flatnonzero(~np.isnan(self._targets))
        }

    def _dev_figures(self) -> dict[str, Any]:
        fit, truth, split, dev = self._fit, self._truth, self._fit.split, self._fit.rows.dev
        fitted, owners = fit.predict(fit.head, np.ones(len(truth), bool))[0], self._data.pairs["business"].to_numpy()
        return {
            "dev_f1": mean_f1(self._decisions[dev], truth[dev]),
            "dev_baselines": quality.baseline_figures(truth[split.train], truth[dev]),
            "business_level": quality.level_figures(fitted, np.arange(len(truth)), truth, split, fit.head.thresholds),
            "photo_level": quality.level_figures(fit.photo_probabilities(), owners, truth, split, None),
        }
