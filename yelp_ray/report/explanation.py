"""Why a business has its labels: the photos that weighed most for and against each, and where the network looked."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business.metrics import f1_per_business
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import uniform
from yelp_ray.common.lookup import is_among
from yelp_ray.report import pictures
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.photos import absent_from, locate_jpegs, read_jpegs
from yelp_ray.store.scores import read_scores
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.vision.images import decode

CANDIDATES, EXAMPLES_OF_A_KIND, LABELS_OF_AN_EXAMPLE = 30, 3, 12
# A business with this many photos has one for and one against most labels.
ENOUGH_PHOTOS = 6


@dataclass(frozen=True)
class DecidingPhoto:
    photo: str
    photo_id: str
    probability: float
    """What the business would get if all of its photos were like this one."""


@dataclass(frozen=True)
class Picture:
    thumbnail: str
    heat_map: str


@dataclass
class LabelDecision:
    label: str
    applies: bool
    probability: float
    threshold: float
    truth: bool | None
    most_for: DecidingPhoto | None
    most_against: DecidingPhoto | None

    @property
    def is_wrong(self) -> bool:
        return self.truth is not None and self.truth != self.applies

    def as_row(self) -> dict[str, Any]:
        deciding_photos = {"most_for": self.most_for, "most_against": self.most_against}
        truth = None if self.truth is None else int(self.truth)
        return vars(self) | {"truth": truth} | {side: one and one.photo_id for side, one in deciding_photos.items()}


@dataclass
class Explanation:
    business_id: str
    photos: int
    f1: float | None
    label_decisions: list[LabelDecision]
    labels_left_out: int = 0
    pictures: dict[tuple[str, str], Picture] = field(default_factory=dict)
    """By label and photo."""

    @property
    def photos_shown(self) -> list[str]:
        return sorted({photo for _, photo in self.pictures})


def explain_business(store: Store, catalog: Catalog, model: Model, business_id: str) -> Explanation:
    business, scores = catalog.row_of(business_id), store.scores(model.network.id)
    photos = pd.Index(catalog.pairs.loc[catalog.pairs["business"] == business, "photo"])
    if len(absent_from(scores, photos)):
        raise InputError(f"Its photos are not scored yet. Run `yelp-ray score --model {model.id}`, then `predict`.")
    return _illustrated(catalog, model, _weigh(scores, catalog, model, np.array([business])))[0]


def examples(store: Store, catalog: Catalog, model: Model, held_out: np.ndarray) -> dict[str, list[Explanation]]:
    """The best and the worst of a few held-out businesses. Without any, some others."""
    pairs, businesses, scores = catalog.pairs, len(catalog.truth), store.scores(model.network.id)
    is_unscored = is_among(pairs["photo"], absent_from(scores, catalog.photos))
    sizes, unscored = (
        np.bincount(owners, minlength=businesses) for owners in (pairs["business"], pairs["business"][is_unscored])
    )
    ready = (sizes > 0) & (unscored == 0)
    ready = ready & held_out if (ready & held_out).any() else ready
    order = np.lexsort([uniform(catalog.truth.index, "examples"), -np.minimum(sizes, ENOUGH_PHOTOS)])
    weighed = _weigh(scores, catalog, model, order[ready[order]][:CANDIDATES])

    judged = sorted((one for one in weighed if one.f1 is not None), key=lambda one: -(one.f1 or 0))
    wrong = [one for one in judged[EXAMPLES_OF_A_KIND:][::-1] if one.f1 != 1][:EXAMPLES_OF_A_KIND]
    kinds = (
        {"Most right": judged[:EXAMPLES_OF_A_KIND], "Most wrong": wrong}
        if judged
        else {"Examples": weighed[:EXAMPLES_OF_A_KIND]}
    )
    chosen = [one for kind in kinds.values() for one in kind]
    for one in chosen:
        if len(one.label_decisions) > LABELS_OF_AN_EXAMPLE:
            one.labels_left_out = len(one.label_decisions) - LABELS_OF_AN_EXAMPLE
            one.label_decisions = sorted(one.label_decisions, key=lambda v: (not v.is_wrong, not v.applies))[
                :LABELS_OF_AN_EXAMPLE
            ]
    _illustrated(catalog, model, chosen)
    return {kind: some for kind, some in kinds.items() if some}


def _weigh(scores: Table, catalog: Catalog, model: Model, businesses: np.ndarray) -> list[Explanation]:
    head = model.head
    pairs = catalog.pairs[catalog.pairs["business"].isin(businesses)].sort_values("photo")
    evidence = np.empty((len(pairs), len(model.labels)))
    if len(pairs):
        evidence = read_scores(scores, pairs["photo"], head.column, head.evidence)
    links = catalog.links.read()
    links = links.filter(is_among(links["photo"], pairs["photo"])).to_pylist()
    photo_ids = {(link["business_id"], link["photo"]): link["photo_id"] for link in reversed(links)}
    truths = catalog.truth.iloc[businesses].reindex(columns=model.labels)
    is_validated = ~truths.columns.isin(model.unvalidated)

    explanations = []
    for business, (business_id, truth) in zip(businesses, truths.iterrows(), strict=True):
        own = (pairs["business"] == business).to_numpy()
        photos = [(photo, photo_ids[business_id, photo]) for photo in pairs["photo"][own]]
        probabilities, decisions = head.predict_one(evidence[own])
        probabilities_alone = head.probabilities(evidence[own], np.full(len(photos), len(photos)))
        label_decisions = [
            LabelDecision(
                label,
                bool(decisions[n]),
                float(probabilities[n]),
                float(head.thresholds[n]),
                None if np.isnan(truth[label]) else bool(truth[label]),
                *_deciding_photos(photos, probabilities_alone[:, n], head.thresholds[n]),
            )
            for n, label in enumerate(model.labels)
        ]
        checked = truth.where(is_validated)
        f1 = float(f1_per_business(decisions[None], checked.to_numpy()[None])[0]) if checked.notna().any() else None
        explanations.append(Explanation(str(business_id), len(photos), f1, label_decisions))
    return explanations


def _deciding_photos(
    photos: list[tuple[str, str]], probabilities_alone: np.ndarray, threshold: float
) -> tuple[DecidingPhoto | None, DecidingPhoto | None]:
    """The photos most for and most against a label. One is None if no photo is on that side of the threshold."""
    if not photos:
        return None, None
    highest, lowest = (
        DecidingPhoto(*photos[n], float(probabilities_alone[n]))
        for n in (probabilities_alone.argmax(), probabilities_alone.argmin())
    )
    return highest if highest.probability > threshold else None, lowest if lowest.probability <= threshold else None


def _illustrated(catalog: Catalog, model: Model, explanations: list[Explanation]) -> list[Explanation]:
    """Add the picture of each deciding photo. Each goes through the network once, for all of its labels."""
    uses: dict[str, list[tuple[Explanation, str, np.ndarray]]] = defaultdict(list)
    for one in explanations:
        directions = dict(zip(model.labels, model.head.directions(one.photos).T, strict=True))
        for decision in one.label_decisions:
            for deciding, sign in ((decision.most_for, 1), (decision.most_against, -1)):
                if deciding:
                    uses[deciding.photo].append((one, decision.label, sign * directions[decision.label]))
    if not uses:
        return explanations

    from yelp_ray.vision.heat_maps import heat_maps  # torch is slow to import

    network, photos = model.network.torch_network(), pd.Index(list(uses))
    jpegs = read_jpegs(catalog.photo_table.folder, locate_jpegs(catalog.photo_table, photos))
    for photo, jpeg in zip(photos, jpegs, strict=True):
        image, thumbnail = decode([jpeg], network.image_size)[0], pictures.thumbnail(jpeg)
        columns = np.column_stack([direction for _, _, direction in uses[photo]])
        maps = heat_maps(network, image, columns, of_embedding=model.head.column == "embedding")
        for (one, label, _), heat in zip(uses[photo], maps, strict=True):
            one.pictures[label, photo] = Picture(thumbnail, pictures.overlay(heat))
    return explanations
