"""Running trials under Ray Tune and ASHA. Each trial's state is saved as it changes, so a search resumes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

from yelp_ray.cluster.events import EventQueue, open_event_queue
from yelp_ray.cluster.plan import Placement
from yelp_ray.cluster.private_ray import environment
from yelp_ray.cluster.session import quieten
from yelp_ray.common.errors import DivergenceError, message_of
from yelp_ray.common.progress import log, track
from yelp_ray.recipes.schema import Recipe
from yelp_ray.store.damage import read_card
from yelp_ray.store.location import Location
from yelp_ray.train.job import RunFiles, TrainingJob
from yelp_ray.train.launch import dashboard_name, train_on_workers
from yelp_ray.train.tracking import TrackedRun
from yelp_ray.tune.space import Settings

METRIC = "business_f1"
HALVING = 2
TRIAL_FAILURES = 3
_TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints even when told to be silent
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # a trial that diverges has no F1 to report
}


@dataclass(eq=False)
class Trial:
    settings: dict[str, Any]
    recipe: Recipe
    files: RunFiles
    state_file: Location
    status: str = "pending"
    """Becomes `finished`, `stopped` (by ASHA), or `failed: ` and the reason."""
    history: list[dict[str, Any]] = field(default_factory=list)
    kept_epoch: int | None = None
    head_f1: float | None = None
    """Dev F1 under the business head. Only the best trial of each backbone and image size gets one."""
    tracked: TrackedRun = field(default_factory=TrackedRun)

    def refresh(self) -> None:
        if self.files.record.exists():
            record = read_card(self.files.record)
            self.status, self.history, self.kept_epoch = "finished", record["history"], record["kept_epoch"]
        elif self.state_file.exists():
            saved = read_card(self.state_file)
            # A finished trial whose weights `gc` has removed must be trained again.
            if saved["status"] != "finished":
                self.status, self.history = saved["status"], saved["history"]
        for metrics in self.history:
            self.tracked.log_epoch(metrics)

    def save(self) -> None:
        self.state_file.write_json({"settings": self.settings, "status": self.status, "history": self.history})

    @property
    def dev_f1(self) -> float | None:
        """Dev F1 of the kept epoch if the trial has finished, and otherwise of its latest epoch."""
        return self.history[(self.kept_epoch or 0) - 1][METRIC] if self.history else None

    @property
    def last_loss(self) -> float:
        return self.history[-1]["dev_loss"] if self.history else 0.0

    def as_row(self) -> dict[str, Any]:
        figures = {"dev_f1": self.dev_f1, "head_f1": self.head_f1, "epochs": len(self.history)}
        return figures | {"status": self.status, "settings": self.settings}

    def __str__(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.settings.items())


def _ours(rays_trial: Any, trials: list[Trial]) -> Trial:
    return next(trial for trial in trials if trial.settings == rays_trial.config["settings"])


class _Recorder(tune.Callback):
    def __init__(self, trials: list[Trial]) -> None:
        self._trials = trials

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **_: Any) -> None:
        our_trial = _ours(trial, self._trials)
        if "failure" in result:
            our_trial.status = f"failed: {result['failure']}"
        elif "figures" in result:
            our_trial.history.append(result["figures"])
            our_trial.tracked.log_epoch(result["figures"])
            log.info("tune: %s: epoch %d, dev F1 %.3f", our_trial, result["epoch"], result[METRIC])
        our_trial.save()

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        our_trial = _ours(trial, self._trials)
        our_trial.refresh()
        our_trial.status = "stopped" if our_trial.status == "pending" else our_trial.status
        our_trial.save()
        log.info("tune: %s: %s", our_trial, our_trial.status)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        """The failure is not saved, since the machine may be at fault. A resumed search runs the trial again."""
        our_trial = _ours(trial, self._trials)
        our_trial.status = f"failed: {message_of(trial.get_error()).strip().splitlines()[-1]}"
        log.warning("tune: %s: %s", our_trial, our_trial.status)


def run_trials(
    pending: list[tuple[Trial, TrainingJob]], ended: list[Trial], placement: Placement, at_once: int, folder: Location
) -> None:
    quieten("ray.tune")
    trials, jobs = map(list, zip(*pending, strict=True))
    is_single_worker = placement.workers == 1
    # A multi-worker trial only drives its workers. If it reserved a CPU, they could wait for that CPU for ever.
    resources = placement.resources if is_single_worker else {"memory": 1 << 20}
    with open_event_queue() as events, environment(_TUNE_ENVIRONMENT):
        stored = [(trial.settings, ray.put(job)) for trial, job in pending]
        trainable = tune.with_parameters(_run_trial, jobs=stored, events=events)
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([resources])),
            param_space={"settings": tune.grid_search([trial.settings for trial in trials])},
            tune_config=tune.TuneConfig(
                scheduler=_ResumingScheduler(jobs, trials, ended),
                max_concurrent_trials=at_once,
                trial_name_creator=lambda trial: str(_ours(trial, trials)),
                trial_dirname_creator=lambda trial: trial.trial_id,
                # Reuse saves importing torch again, but a multi-worker trial must exit to stop its workers at once.
                reuse_actors=is_single_worker,
            ),
            run_config=tune.RunConfig(
                name=dashboard_name("tune", jobs[0].training.backbone[0]),
                storage_path=folder.path,
                storage_filesystem=folder.filesystem,
                failure_config=tune.FailureConfig(TRIAL_FAILURES),
                callbacks=[_Recorder(trials)],
                verbose=0,
            ),
        )

        with track("tune", sum(job.photo_passes for job in jobs)) as advance:
            for photos in events.during(tuner.fit):
                advance(photos)


class _ResumingScheduler(ASHAScheduler):
    """Replays the epochs of earlier attempts, so that trials compete as if the search had never stopped."""

    def __init__(self, jobs: list[TrainingJob], pending: list[Trial], ended: list[Trial]) -> None:
        epochs = max(len(job.epochs) for job in jobs)
        # A probe does not depend on the learning rate, so with enough epochs ASHA's first cut comes one epoch later.
        grace = 2 if epochs > 2 and any(job.training.stages[0].probe for job in jobs) else 1
        super().__init__("epoch", METRIC, "max", max_t=epochs + 1, grace_period=grace, reduction_factor=HALVING)
        self._histories = [(trial.settings, list(trial.history)) for trial in pending]
        for number, trial in enumerate(ended):
            self._add(SimpleNamespace(trial_id=f"ended-{number}"), trial.history)

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._add(trial, next(history for settings, history in self._histories if settings == trial.config["settings"]))

    def _add(self, trial: Any, history: list[dict[str, Any]]) -> None:
        super().on_trial_add(None, trial)
        for figures in history:
            self.on_trial_result(None, trial, figures)


def _run_trial(config: dict[str, Any], jobs: list[tuple[Settings, ray.ObjectRef]], events: EventQueue) -> None:
    job: TrainingJob = ray.get(next(job for settings, job in jobs if settings == config["settings"]))
    try:
        for figures in _epochs(job, events):
            tune.report({"epoch": figures["epoch"], METRIC: figures[METRIC], "figures": figures})
    except DivergenceError as error:
        tune.report({"failure": str(error)})


def _epochs(job: TrainingJob, events: EventQueue) -> Iterator[dict[str, Any]]:
    if job.placement.workers == 1:
        from yelp_ray.train.loop import Loop

        yield from Loop(job, rank=0, on_photos=events.put).run()
        return

    for event in train_on_workers(job):
        if isinstance(event, int):
            events.put(event)
        else:
            yield event
