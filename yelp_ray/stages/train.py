"""Train: fit each member, assemble the network, then fit the business head on its scores."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from yelp_ray.progress import log, track
from yelp_ray.recipes.schema import Deciding, Recipe, Scoring, Training
from yelp_ray.stages.head_fitting import fit_business_head
from yelp_ray.stages.member import MemberJob, make_job, member_files
from yelp_ray.stages.plan import Plan
from yelp_ray.stages.score import score
from yelp_ray.stages.training_data import TrainingData
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.models import Model, StoredNetwork
from yelp_ray.store.store import Store


@dataclass
class Trained:
    model: Model
    is_new: bool
    photos_scored: int = 0


def train(store: Store, catalog: Catalog, recipe: Recipe, plan: Plan, also_score: pd.Index | None = None) -> Trained:
    """Each step finds its work done or resumes it. Photos in `also_score` share the actors' start."""
    data = TrainingData.of(catalog)
    trained = Trained(store.model_folder(data.model_id(recipe)), is_new=False)
    if not trained.model.exists():
        data.split(recipe)  # too few businesses are refused before any work
        store.note_work()
        network = store.network(data.network_id(recipe))
        if not network.exists():
            _make_network(store, data, recipe, plan, network)
        photos = pd.Index(data.pairs["photo"]).append([] if also_score is None else also_score).unique()
        scored = score(store, catalog, network, plan, photos)
        head, figures = fit_business_head(data, recipe, network, scored.table)
        card = {
            "created": datetime.now(UTC).isoformat(),
            "network": network.id,
            "labels": data.labels,
            "recipe": recipe.keys_of(Training, Scoring, Deciding),
            "training_data": data.digest,
            **figures,
        }
        trained.model.write(network, head, card)
        trained.is_new, trained.photos_scored = True, scored.photos
    return trained


def _make_network(store: Store, data: TrainingData, recipe: Recipe, plan: Plan, network: StoredNetwork) -> None:
    places = data.places()
    unfinished = [member for member in recipe.members() if not member_files(store, data, member).record.exists()]
    # All are prepared first, so that missing weights stop the run before any training.
    for job in [make_job(store, data, places, member, plan.training()) for member in unfinished]:
        _train_member(job)

    from yelp_ray.stages.export import export_network  # it needs torch, which a finished run never loads

    export_network(store, data, places, recipe, network)


def _train_member(job: MemberJob) -> None:
    from yelp_ray.stages.trainer import train_on_workers

    job.placement.wait_for_room()
    log.info("train: %s on %s", job.training.backbone[0], job.placement)
    epochs = len(job.epochs)
    with track("train", job.photo_passes) as advance:
        for event in train_on_workers(job):
            if isinstance(event, int):
                advance(event)
            else:
                log.info("train: epoch %d/%d %s", event["epoch"], epochs, describe_epoch(event))
    record = job.files.record.read_json()
    if record["kept_epoch"] < epochs:
        reason = "training diverged after it" if record["diverged"] else "dev does not show later ones to be better"
        log.info("train: keeping epoch %d, as %s", record["kept_epoch"], reason)


def describe_epoch(figures: dict[str, Any]) -> str:
    return (
        "{kind}: loss {loss:.3f}, dev loss {dev_loss:.3f}, dev F1 {photo_f1:.3f} by photo and {business_f1:.3f} "
        "by business, {photos_per_s:,.0f} photos/s, {data_wait_share:.0%} waiting for data"
    ).format(kind="head" if figures["frozen"] else "fine-tuning", **figures)
