"""Compare: judge two models on the same businesses, with today's labels, each by a head that never saw it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from yelp_ray.business.head import answer_words
from yelp_ray.business.metrics import mean_f1
from yelp_ray.business.pooling import Pooled
from yelp_ray.cluster.plan import Plan
from yelp_ray.common.errors import DamagedStoreError
from yelp_ray.common.progress import log
from yelp_ray.common.summary import Facts
from yelp_ray.predict.evidence import pooled_evidence
from yelp_ray.predict.unseen import unseen_predictions
from yelp_ray.score.stage import score
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store
from yelp_ray.store.table import Table
from yelp_ray.validation.intervals import label_gaps, paired_gap


@dataclass
class Compared:
    better: str | None
    figures: dict[str, Any]
    photos_scored: int

    def facts(self, photos_scored_before: int = 0) -> Facts:
        scored = photos_scored_before + self.photos_scored
        return {"better": self.better, "comparison": self.figures, "photos_scored": scored}


def compare(store: Store, catalog: Catalog, a: Model, b: Model, plan: Plan) -> Compared:
    """It scores the labelled businesses' photos that either model lacks, within the store's photo budget."""
    catalog = catalog.within(store.photo_budget())
    labelled_photos = pd.Index(catalog.labelled_pairs[0]["photo"].unique())
    scored = [score(store, catalog.photo_table, labelled_photos, model.network, plan) for model in (a, b)]
    labels, tables = [label for label in a.labels if label in b.labels], [one.table for one in scored]
    winner, quality = _quality(catalog, tables, (a, b), labels)
    better = None if winner is None else (a, b)[winner].id
    published = _published_decisions(catalog, tables, (a, b), labels)
    figures = {
        "a": a.id,
        "b": b.id,
        **quality,
        **published,
        "loses": _lacking(b, a),
        "adds": _lacking(a, b),
        "suggested": _suggested(store.serving_id(), (a, b), better),
    }
    return Compared(better, figures, sum(one.photos for one in scored))


def promote_if_better(store: Store, catalog: Catalog, model: Model, plan: Plan, photos_scored: int = 0) -> Facts:
    """With nobody watching, a model must prove better and take nothing away."""
    if (serving := store.model()).id == model.id:
        return {"promoted": False}
    compared = compare(store, catalog, serving, model, plan)
    if is_promoted := compared.better == model.id and not compared.figures["loses"]:
        store.serve(model, instead_of=serving)
    return compared.facts(photos_scored) | {"promoted": is_promoted}


def against_serving(store: Store, catalog: Catalog, model: Model, plan: Plan, photos_scored: int) -> Facts:
    """For the summary of a command that has made `model`, and has scored this many photos for it."""
    try:
        serving = store.model()
    except DamagedStoreError as error:  # training is the cure for that, so it must not fail on it
        log.warning("compare: skipped, as %s", error)
        return {}
    return {} if serving.id == model.id else compare(store, catalog, serving, model, plan).facts(photos_scored)


def _quality(
    catalog: Catalog, tables: list[Table], models: tuple[Model, Model], labels: list[str]
) -> tuple[int | None, dict[str, Any]]:
    unseen = unseen_predictions(catalog, *zip(tables, models, strict=True))
    truth = catalog.truth.reindex(columns=labels).to_numpy(float)
    rows = unseen[0].is_fair & unseen[1].is_fair & ~np.isnan(truth).all(axis=1)
    if not rows.any():
        return None, {"businesses": 0, **dict.fromkeys(("f1_a", "f1_b", "difference", "interval")), "labels": {}}
    first, second = (
        one.decisions[rows][:, list(map(model.labels.index, labels))] for one, model in zip(unseen, models, strict=True)
    )
    truth, groups = truth[rows], catalog.groups[rows]
    gap, each = paired_gap(first, second, truth, groups), label_gaps(first, second, truth, groups)
    return gap.winner, {
        "businesses": len(truth),
        "f1_a": mean_f1(first, truth),
        "f1_b": mean_f1(second, truth),
        "difference": gap.difference,
        "interval": gap.interval,
        "labels": {label: each[n] for n, label in enumerate(labels) if not np.isnan(truth[:, n]).all()},
    }


def _published_decisions(
    catalog: Catalog, tables: list[Table], models: tuple[Model, Model], labels: list[str]
) -> dict[str, int]:
    """Among the businesses that both models have scored."""
    evidence = pooled_evidence(
        catalog.pairs, [(table, [model.head]) for table, model in zip(tables, models, strict=True)]
    )
    first, second = (_published(pooled, catalog, model)[labels] for pooled, model in zip(evidence, models, strict=True))
    first, second = first.align(second, join="inner")
    differs = (first != second).to_numpy()
    return {
        "decisions": differs.size,
        "flips": int(differs.sum()),
        "businesses_flipped": int(differs.any(axis=1).sum()),
        "unsure_a": int((first == "unsure").to_numpy().sum()),
        "unsure_b": int((second == "unsure").to_numpy().sum()),
    }


def _published(pooled: list[Pooled], catalog: Catalog, model: Model) -> pd.DataFrame:
    """What `predict` would publish for each business whose photos are scored, or that has none."""
    head, businesses = model.head, len(catalog.truth)
    photos, is_ready = np.zeros(businesses, int), np.ones(businesses, bool)
    is_ready[catalog.pairs["business"]] = False
    if not pooled:
        return pd.DataFrame(columns=model.labels)
    photos[pooled[0].bags], is_ready[pooled[0].bags] = pooled[0].counts, True
    answers = head.answers(*head.predict(pooled[0], businesses), photos)
    return pd.DataFrame(answer_words(answers), columns=model.labels)[is_ready]


def _suggested(serving_id: str | None, models: tuple[Model, Model], better: str | None) -> str | None:
    """A rival to the serving model that takes nothing away, and is better or adds something at no proven cost."""
    for serving, rival in (models, models[::-1]):
        is_silent = all(rival.promise.get(label, {}).get("coverage") == 0 for label in rival.labels)
        gains = better == rival.id or (better is None and _lacking(serving, rival) and not is_silent)
        if serving.id == serving_id and gains and not _lacking(rival, serving):
            return rival.id
    return None


def _lacking(model: Model, other: Model) -> list[str]:
    """What `other` publishes and `model` does not: a label, or a precision that it promises for one."""
    labels = [label for label in other.labels if label not in model.labels]
    weaker = [
        label
        for label, promise in other.promise.items()
        if label in model.labels and model.promise.get(label, {"target": 0})["target"] < promise["target"]
    ]
    return [f"{what} {', '.join(some)}" for what, some in (("the labels", labels), ("a promise for", weaker)) if some]
