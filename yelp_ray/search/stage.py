"""Search: rank the photos that a model's network has scored. No photo is read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from yelp_ray.common import defaults
from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.common.progress import log
from yelp_ray.report.ranking import PhotoRanking
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.photos import absent_from
from yelp_ray.store.scores import read_scores
from yelp_ray.store.store import Store
from yelp_ray.text.built_in import BACKGROUND, PHOTO_OF
from yelp_ray.text.towers import embed_sentences, require_text_tower


@dataclass(frozen=True)
class Query:
    text: str | None
    label: str | None
    top: int | None
    business: str | None
    per_business: int | None

    def __post_init__(self) -> None:
        if bool(self.text and self.text.strip()) == bool(self.label):
            raise InputError('Give either a sentence, as in search "a sunny patio", or --label NAME.')
        if any(count is not None and count < 1 for count in (self.top, self.per_business)):
            raise InputError("--top and --per-business must be at least 1.")


def search(store: Store, catalog: Catalog, model: Model, query: Query) -> pd.DataFrame:
    """The `photo`, `photo_id`, `business_id` and `score` of each match, best first."""
    pairs = _scored_pairs(store, catalog, model, query.business)
    scores = (
        _label_scores(store, model, pairs, query.label)
        if query.label
        else _similarities(store, model, pairs, str(query.text))
    )
    ranked = pairs.assign(score=scores.astype(float))
    if not query.per_business:  # only the best need sorting, and a photo that businesses share is listed once
        best = ranked.loc[ranked.groupby("photo", sort=False)["score"].idxmax()]
        ranked = best.nlargest(query.top or defaults.MATCHES, "score", keep="all")
    ranked = ranked.sort_values(["score", "photo", "business"], ascending=[False, True, True])
    if query.per_business:
        ranked = ranked.groupby("business").head(query.per_business)
    return catalog.with_ids(ranked[: query.top or (None if query.per_business else defaults.MATCHES)])


def _scored_pairs(store: Store, catalog: Catalog, model: Model, business_id: str | None) -> pd.DataFrame:
    pairs = catalog.pairs
    if business_id is not None:
        pairs = pairs[pairs["business"] == catalog.row_of(str(business_id))]
    unscored = absent_from(store.scores(model.network.id), pd.Index(pairs["photo"].unique()))
    scored = pairs[~np.asarray(is_among(pairs["photo"], unscored))]
    cure = f"Run `yelp-ray score --model {model.id}`"
    if scored.empty:
        raise InputError(f"No photo to search is scored. {cure}." if len(pairs) else "There is no photo to search.")
    if len(unscored):
        log.warning("search: %s photos are left out, as they are not scored. %s.", f"{len(unscored):,}", cure)
    return scored


def _label_scores(store: Store, model: Model, pairs: pd.DataFrame, label: str) -> np.ndarray:
    """Those that `explain` chooses its photos by."""
    if label not in model.labels:
        raise InputError(f"Model {model.id} has no label {label!r}. It has: {', '.join(model.labels)}.")
    head, photos = model.head, pairs.groupby("business")["business"].transform("size").to_numpy()
    evidence = read_scores(scores := store.scores(model.network.id), pairs["photo"], head.column, head.evidence)
    return PhotoRanking(scores, head).scores(evidence, photos)[:, model.labels.index(label)]


def _similarities(store: Store, model: Model, pairs: pd.DataFrame, text: str) -> np.ndarray:
    recipe = model.card["recipe"]
    backbone = require_text_tower(recipe["backbone"], recipe["weights"] is not None, "A search by text")
    if model.network.is_fine_tuned or len(model.network.card["members"]) > 1:
        raise InputError(
            f"Model {model.id} is fine-tuned, so its embeddings no longer match sentences. Use --label, or make a "
            "frozen model with `train --set epochs=0`, `score` with it, and give it as --model."
        )
    # Some photos are near every sentence. Against the usual subjects, only what is particular to this one counts.
    sentences = embed_sentences(store.root, backbone, [PHOTO_OF + text.removeprefix(PHOTO_OF), *BACKGROUND])
    direction = (sentences[0] - sentences[1:].mean(axis=0)).astype(np.float32)
    return read_scores(store.scores(model.network.id), pairs["photo"], "embedding", lambda rows: rows @ direction)
