"""Train: make the recipe's network, score the labelled photos with it, and fit the business head on those scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import pandas as pd

from yelp_ray.cluster.plan import Plan
from yelp_ray.common.progress import log
from yelp_ray.common.summary import Facts
from yelp_ray.recipes.schema import Deciding, Recipe, Scoring, Training
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model
from yelp_ray.store.store import Store
from yelp_ray.text.descriptions import Descriptions
from yelp_ray.train.data import TrainingData
from yelp_ray.train.described import embedded_descriptions
from yelp_ray.train.networks import NetworkMaker
from yelp_ray.train.tracking import tracked_run
from yelp_ray.train.validate import Validation


@dataclass
class Trained:
    model: Model
    is_new: bool
    photos_scored: int = 0

    def facts(self) -> Facts:
        return {"trained": self.is_new, "photos_scored": self.photos_scored}


def train(
    store: Store,
    catalog: Catalog,
    recipe: Recipe,
    plan: Plan,
    trackers: Sequence[str],
    descriptions: Descriptions,
    also_score: pd.Index | None = None,
    remember_descriptions: bool = True,
) -> Trained:
    """Photos in `also_score` are scored with the labelled ones, so that the scoring actors start only once."""
    data = TrainingData.of(catalog, descriptions)
    if descriptions:
        embedded_descriptions(store.root, data, recipe)  # now, in case the hub is out of reach
    data.precision_targets(recipe)  # refuses an unknown label before any work
    if remember_descriptions:
        store.remember(descriptions=descriptions)
    if data.resting_on_sentences(recipe):
        log.info("train: the backbone stays frozen, as some labels rest on their sentences")
    elif data.is_too_small_to_fine_tune(recipe):
        say_fine_tuning_is_skipped(data, recipe)
    used = data.feasible(recipe)
    with tracked_run(trackers, store.root, f"train-{data.model_id(used)}", used.model_dump(mode="json")) as tracked:
        trained = make_model(NetworkMaker(store, data, plan, tracked), recipe, also_score)
        tracked.log_model(trained.model)
    store.serve(trained.model, only_if_first=True)
    return trained


def say_fine_tuning_is_skipped(data: TrainingData, recipe: Recipe) -> None:
    log.info(
        "train: skipping fine-tuning, as %d dev businesses could not prove it better (min_dev_businesses is %d)",
        *(data.split(recipe).dev.sum(), recipe.min_dev_businesses),
    )


def make_model(maker: NetworkMaker, asked: Recipe, also_score: pd.Index | None = None) -> Trained:
    data, recipe = maker.data, maker.data.feasible(asked)
    model = maker.store.model_folder(data.model_id(recipe))
    if model.exists():
        model.check_files()
        return Trained(model, is_new=False)

    network = maker.network(recipe)
    maker.scores(network, data.photos.append([] if also_score is None else also_score).unique())
    validation = Validation(maker.head_fit(recipe, network, data, ships=True), recipe)
    if network.is_frozen and data.split(recipe).dev.any():
        network = network.with_probe(maker.probe(recipe, network).figures)
    card = {
        "created": datetime.now(UTC).isoformat(),
        "network": network.id,
        "training": data.training_id(recipe),
        "labels": data.labels,
        "recipe": recipe.keys_of(Training, Scoring, Deciding),
        "asked": asked.model_dump(include={"epochs", "min_dev_businesses"}),
        "descriptions": data.descriptions,
        "training_data": data.digest,
        **validation.figures(),
    }
    model.write(network, validation.head, validation.record(), card)
    return Trained(model, is_new=True, photos_scored=maker.photos_scored[network.id])
