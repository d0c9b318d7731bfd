"""Why a business has its labels: the photos that speak for and against each."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business.head import BusinessHead, answer_words
from yelp_ray.business.metrics import f1_per_business
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import uniform
from yelp_ray.predict.unseen import judges_of
from yelp_ray.report.ranking import PhotoRanking
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.scores import scored_pairs
from yelp_ray.store.table import Table
from yelp_ray.validation.folds import NEW, NO_JUDGE

CANDIDATES, EXAMPLES_OF_A_KIND, LABELS_OF_AN_EXAMPLE = 30, 3, 12
# A business with this many photos has one for and one against most labels.
ENOUGH_PHOTOS = 6


@dataclass(frozen=True)
class DecidingPhoto:
    photo: str
    photo_id: str
    probability: float
    """What the business would get if all of its photos were like this one."""


@dataclass
class LabelDecision:
    label: str
    decision: str
    probability: float
    threshold: float
    truth: bool | None
    most_for: DecidingPhoto | None
    most_against: DecidingPhoto | None
    """These two are the most particular to the label, and the next two have moved its probability most."""
    strongest_for: DecidingPhoto | None
    strongest_against: DecidingPhoto | None

    @property
    def applies(self) -> bool:
        return self.decision == "yes"

    @property
    def is_wrong(self) -> bool:
        return self.truth is not None and self.decision != "unsure" and self.truth != self.applies

    def as_row(self) -> dict[str, Any]:
        row = {name: x.photo_id if isinstance(x, DecidingPhoto) else x for name, x in vars(self).items()}
        return row | {"applies": self.applies, "truth": None if self.truth is None else int(self.truth)}


@dataclass
class Explanation:
    business_id: str
    photos: int
    f1: float | None
    label_decisions: list[LabelDecision]
    directions: dict[str, np.ndarray]
    """For each label, the direction in a photo's stored scores that is particular to it."""
    labels_left_out: int = 0
    thumbnails: dict[str, str] = field(default_factory=dict)
    heat_maps: dict[tuple[str, str], str] = field(default_factory=dict)
    """By label and photo."""


def explain_business(scores: Table, catalog: Catalog, model: Model, business_id: str) -> Explanation:
    """It agrees with the published predictions."""
    business = catalog.row_of(business_id)
    pairs = catalog.pairs[catalog.pairs["business"] == business]
    if len(scored_pairs(scores, pairs)) < len(pairs) or not scores.count():
        raise InputError(f"Its photos are not scored yet. Run `yelp-ray score --model {model.id}`, then `predict`.")
    return explain_each(scores, catalog, model, {business: model.head})[0]


def examples(scores: Table, catalog: Catalog, model: Model) -> dict[str, list[Explanation]]:
    """The best and the worst of some businesses with several photos, each as a head that never saw it decides."""
    sizes = np.bincount(scored_pairs(scores, catalog.pairs)["business"], minlength=len(catalog.truth))
    judges, heads = judges_of(catalog, model)
    is_fair = (sizes > 0) & catalog.labelled & (judges != NO_JUDGE)
    ready = is_fair if is_fair.any() and model.card["holdout"] else sizes > 0
    order = np.lexsort([uniform(catalog.truth.index, "examples"), -np.minimum(sizes, ENOUGH_PHOTOS)])
    count = np.clip((sizes[ready] >= ENOUGH_PHOTOS).sum(), 2 * EXAMPLES_OF_A_KIND, CANDIDATES)
    chosen = {n: model.head if judges[n] in (NEW, NO_JUDGE) else heads[judges[n]] for n in order[ready[order]][:count]}
    weighed = explain_each(scores, catalog, model, chosen) if chosen else []

    judged = sorted((one for one in weighed if one.f1 is not None), key=lambda one: -(one.f1 or 0))
    wrong = [one for one in judged[EXAMPLES_OF_A_KIND:][::-1] if one.f1 != 1][:EXAMPLES_OF_A_KIND]
    kinds = (
        {"Most right": judged[:EXAMPLES_OF_A_KIND], "Most wrong": wrong}
        if judged
        else {"Examples": weighed[:EXAMPLES_OF_A_KIND]}
    )
    for one in weighed:
        if (left_out := len(one.label_decisions) - LABELS_OF_AN_EXAMPLE) > 0:
            telling_first = sorted(one.label_decisions, key=lambda label: (not label.is_wrong, not label.applies))
            one.labels_left_out, one.label_decisions = left_out, telling_first[:LABELS_OF_AN_EXAMPLE]
    return {kind: some for kind, some in kinds.items() if some}


def explain_each(scores: Table, catalog: Catalog, model: Model, heads: dict[int, BusinessHead]) -> list[Explanation]:
    """`heads` has the head that decides each of these businesses. Photos are ranked by the model's own."""
    ranking, pairs = PhotoRanking(scores, model.head), catalog.pairs[catalog.pairs["business"].isin(heads)]
    pairs = catalog.with_ids(pairs.sort_values("photo"))
    stored = ranking.stored(pairs["photo"])
    explanations = []
    for business, head in heads.items():
        own = (pairs["business"] == business).to_numpy()
        truth = catalog.truth.iloc[business].reindex(model.labels)
        explanations.append(_explained(model, head, ranking, pairs[own], stored[own], truth))
    return explanations


def _explained(
    model: Model, head: BusinessHead, ranking: PhotoRanking, pairs: pd.DataFrame, stored: np.ndarray, truth: pd.Series
) -> Explanation:
    probabilities, decisions = head.predict_one(head.evidence(stored))
    words = answer_words(model.head.answers(probabilities, decisions, len(pairs)))
    evidence, sizes = model.head.evidence(stored), np.full(len(pairs), len(pairs))
    alone, particular = model.head.probabilities(evidence, sizes), ranking.scores(evidence, sizes)

    def both_ends(ranks: np.ndarray, label: int) -> list[DecidingPhoto | None]:
        """One is None if no photo is on that side of the threshold."""
        is_for, photos = particular[:, label] > 0.5, pairs[["photo", "photo_id"]].to_numpy()
        ends = (int(ranks[:, label].argmax()), int(ranks[:, label].argmin())) if len(pairs) else (0, 0)
        return [
            DecidingPhoto(photos[n, 0], photos[n, 1], float(alone[n, label])) if side.any() else None
            for n, side in zip(ends, (is_for, ~is_for), strict=True)
        ]

    label_decisions = [
        LabelDecision(
            label,
            words[n],
            float(probabilities[n]),
            float(head.thresholds[n]),
            None if np.isnan(truth[label]) else bool(truth[label]),
            *both_ends(particular, n),
            *both_ends(alone, n),
        )
        for n, label in enumerate(model.labels)
    ]
    checked = truth.mask(truth.index.isin(model.unvalidated)).to_numpy()
    f1 = None if np.isnan(checked).all() else float(f1_per_business(decisions[None], checked[None])[0])
    directions = dict(zip(model.labels, ranking.directions(len(pairs)).T, strict=True))
    return Explanation(str(truth.name), len(pairs), f1, label_decisions, directions)
