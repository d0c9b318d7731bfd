"""Tune: search recipe keys on business-level dev F1, and make a model of the winner."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from yelp_ray.cluster.plan import Plan
from yelp_ray.common.errors import InputError
from yelp_ray.common.hashing import short_id
from yelp_ray.common.progress import log
from yelp_ray.common.summary import Facts
from yelp_ray.recipes.schema import Recipe
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.described import check_recipe
from yelp_ray.train.job import run_files
from yelp_ray.train.launch import prepare_cluster
from yelp_ray.train.networks import NetworkMaker
from yelp_ray.train.stage import Trained, make_model, say_fine_tuning_is_skipped
from yelp_ray.train.tracking import tracked_run
from yelp_ray.tune.space import Settings, Space
from yelp_ray.tune.trials import Trial, run_trials


@dataclass
class Tuned:
    winner: Trained
    settings: Settings
    leaderboard: list[dict[str, Any]]
    trials_run: int

    def facts(self) -> Facts:
        search = {"leaderboard": self.leaderboard, "trials_run": self.trials_run, "winning_settings": self.settings}
        return self.winner.facts() | search


def tune(
    store: Store,
    catalog: Catalog,
    recipe_with: Callable[[Settings], Recipe],
    space: Space,
    count: int,
    plan: Plan,
    trackers: Sequence[str],
) -> Tuned:
    data, base = TrainingData.of(catalog, store.card().descriptions), recipe_with({})
    if not data.split(base).dev.any():
        raise InputError("No label has enough answers to compare trials on. Add labelled businesses, or use `train`.")
    data.precision_targets(base)  # refuses an unknown label before any work
    for settings, later in itertools.product(space.trials(count), space.post_training_grid()):
        check_recipe(recipe_with(settings | later), data.descriptions)
    folder = store.work_folder(f"tune-{short_id(data.run_id(base.training_runs()[0]), repr(space))}")
    fixed = {key: value for key, value in base.model_dump(mode="json").items() if key not in space.keys}
    with tracked_run(trackers, store.root, folder.name, fixed) as tracked:
        tuned = _search(NetworkMaker(store, data, plan, tracked), recipe_with, space, count, folder)
        tracked.child(f"winner-{tuned.winner.model.id}", tuned.settings).log_model(tuned.winner.model)
    return tuned


def _search(
    maker: NetworkMaker, recipe_with: Callable[[Settings], Recipe], space: Space, count: int, folder: Location
) -> Tuned:
    store, data, drawn, grid = maker.store, maker.data, space.trials(count), space.post_training_grid()
    if data.is_too_small_to_fine_tune(first := recipe_with(drawn[0])):
        say_fine_tuning_is_skipped(data, first)

    store.mark_in_use(folder)
    trials: dict[str, Trial] = {}
    for settings in drawn:
        # A trial trains only an ensemble's first run. The winner's other runs are trained afterwards.
        recipe = data.feasible(recipe_with(settings | grid[0])).first_run_alone()
        files = run_files(store, data, recipe.training_runs()[0])
        trials.setdefault(files.folder.name, Trial(settings, recipe, files, folder / f"{files.folder.name}.json"))
        store.mark_in_use(files.folder)
    for trial in trials.values():
        trial.tracked = maker.tracked.child(str(trial), trial.settings)
        trial.refresh()
    trials_run = _run_pending(maker, list(trials.values()), folder)

    ranked = _ranked(maker, list(trials.values()))
    options = [ranked[0].settings | settings for settings in grid]
    finalists = [(make_model(maker, recipe_with(settings)), settings) for settings in options]
    winner, settings = max(finalists, key=lambda finalist: finalist[0].model.card["dev_f1"])
    leaderboard = [trial.as_row() for trial in ranked]
    (store.searches / f"{folder.name}.json").write_json({"model": winner.model.id, "trials": leaderboard})
    store.serve(winner.model, only_if_first=True)
    return Tuned(winner, settings, leaderboard, trials_run)


def _run_pending(maker: NetworkMaker, trials: list[Trial], folder: Location) -> int:
    pending = [trial for trial in trials if trial.status == "pending"]
    for trial in pending:
        if not maker.data.trains_network(trial.recipe):  # a probe on stored embeddings needs no worker
            probe = maker.first_probe(trial.recipe, trial.recipe)
            trial.files.record.write_json({"kept_epoch": 1, "history": [probe and probe.figures]})
            trial.refresh()

    if trained := [trial for trial in pending if trial.status == "pending"]:
        at_once, placement = maker.plan.trials(len(trained))
        jobs = [(trial, maker.job(trial.recipe, trial.recipe.training_runs()[0], placement)) for trial in trained]
        log.info("tune: %d of %d trials to run, %d at a time, each on %s", len(jobs), len(trials), at_once, placement)
        prepare_cluster(placement)
        run_trials(jobs, [trial for trial in trials if trial.status != "pending"], placement, at_once, folder)
    return len(pending)


def _ranked(maker: NetworkMaker, trials: list[Trial]) -> list[Trial]:
    """Best first. Trials of one backbone are ranked by the photo head, then the best of each by the business head."""
    trials = sorted(trials, key=lambda trial: (trial.status != "finished", -(trial.dev_f1 or 0.0), trial.last_loss))
    if trials[0].status != "finished":
        raise InputError(f"No trial finished. The best ({trials[0]}) {trials[0].status}")
    finalists: dict[tuple[str, int], Trial] = {}
    for trial in trials:
        if trial.status == "finished":
            finalists.setdefault((trial.recipe.backbone[0], trial.recipe.image_size), trial)
    if len(finalists) > 1:
        for trial in finalists.values():
            trial.head_f1 = maker.dev_result(trial.recipe, maker.network(trial.recipe)).f1
    return sorted(trials, key=lambda trial: -(trial.head_f1 or 0.0) if trial in finalists.values() else 1.0)
