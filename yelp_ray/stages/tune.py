"""Tune: search recipe keys on business-level dev F1, and make a model of the winner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from yelp_ray.errors import InputError
from yelp_ray.hashing import short_id
from yelp_ray.progress import log
from yelp_ray.recipes.schema import Recipe
from yelp_ray.recipes.space import Settings, Space
from yelp_ray.stages.member import make_job, member_files
from yelp_ray.stages.plan import Plan
from yelp_ray.stages.train import Trained, train
from yelp_ray.stages.training_data import TrainingData
from yelp_ray.stages.trials import Trial, run_trials
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.store import Store


@dataclass
class Tuned:
    winner: Trained
    settings: Settings
    leaderboard: list[dict[str, Any]]
    trials_run: int


def tune(
    store: Store, catalog: Catalog, recipe_with: Callable[[Settings], Recipe], space: Space, count: int, plan: Plan
) -> Tuned:
    if count < 1:
        raise InputError("--trials must be at least 1.")
    data, drawn = TrainingData.of(catalog), space.trials(count)
    for finishing in space.finishings():
        recipe_with(drawn[0] | finishing)  # a wrong key or value is refused before any work
    folder = store.work_folder(f"tune-{short_id(data.member_id(recipe_with({}).members()[0]), repr(space))}")

    store.note_work()
    trials, members = [], []
    for settings in drawn:
        # An ensemble is judged by its first member. The winner's others are trained afterwards.
        member = recipe_with(settings).members()[0]
        if member not in members:
            files = member_files(store, data, member)
            trials.append(Trial(settings, files, folder / f"{files.folder.name}.json"))
            trials[-1].refresh()
            members.append(member)

    pending = [(trial, member) for trial, member in zip(trials, members, strict=True) if trial.status == "pending"]
    if pending:
        at_once, placement = plan.trials(len(pending))
        places = data.places()
        jobs = [(trial, make_job(store, data, places, member, placement)) for trial, member in pending]
        log.info("tune: %d of %d trials to run, %d at a time, each on %s", len(jobs), len(trials), at_once, placement)
        placement.wait_for_room()
        run_trials(jobs, [trial for trial in trials if trial.status != "pending"], placement, at_once, folder)

    trials.sort(key=_rank)
    if trials[0].status != "finished":
        raise InputError(f"No trial finished. The best ({trials[0]}) {trials[0].status}")
    options = [trials[0].settings | finishing for finishing in space.finishings()]
    finalists = [(train(store, catalog, recipe_with(settings), plan), settings) for settings in options]
    winner, settings = max(finalists, key=lambda finalist: finalist[0].model.card["dev_f1"])
    leaderboard = [
        {"dev_f1": trial.dev_f1, "epochs": len(trial.history), "status": trial.status, "settings": trial.settings}
        for trial in trials
    ]
    (store.searches / f"{folder.name}.json").write_json({"model": winner.model.id, "trials": leaderboard})
    return Tuned(winner, settings, leaderboard, len(pending))


def _rank(trial: Trial) -> tuple[bool, float, float]:
    """Finished trials first. Those that kept the same frozen stage tie, and their last dev loss decides."""
    last_loss = trial.history[-1]["dev_loss"] if trial.history else 0.0
    return trial.status != "finished", -(trial.dev_f1 or 0.0), last_loss
