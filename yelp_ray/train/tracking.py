"""Logging recipes, epochs and models' metrics to MLflow and TensorBoard.

The driver does it, and not Ray Tune's loggers: those see neither `train`, nor the trials that stored embeddings answer.
"""

import math
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

from yelp_ray.common.errors import InputError, without_secrets
from yelp_ray.common.progress import log
from yelp_ray.store.location import Location
from yelp_ray.store.models import Model

Track = str | Sequence[str] | None
_MODULES = {"mlflow": "mlflow", "tensorboard": "tensorboardX"}


def checked_trackers(track: Track) -> list[str]:
    names = list(dict.fromkeys([track] if isinstance(track, str) else track or ()))
    for name in names:
        if name not in _MODULES:
            raise InputError(f"There is no tracker {name!r}. Give --track {' or '.join(_MODULES)}.")
        if not find_spec(_MODULES[name]):
            raise InputError(f"--track {name} needs its extra. In the checkout, run pip install '.[{name}]'.")
    return names


class _Writer(Protocol):
    def child(self, name: str, parameters: Mapping[str, Any]) -> "_Writer": ...
    def log(self, metrics: Mapping[str, float], step: int) -> None: ...
    def close(self, is_finished: bool) -> None: ...


class _Mlflow:
    def __init__(self, name: str, parameters: Mapping[str, Any], parent: "_Mlflow | None" = None) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        from mlflow import MlflowClient
        from mlflow.entities import Param

        # A client of our own, so that a notebook's active run and experiment stay as they are.
        self._client: Any = parent._client if parent else MlflowClient()
        self._experiment: str = parent._experiment if parent else self._find_experiment()
        tags = {"mlflow.parentRunId": parent._id} if parent else {}
        self._id: str = self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
        self._client.log_batch(self._id, params=[Param(key, str(value)) for key, value in parameters.items()])

    def _find_experiment(self) -> str:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "yelp-ray")
        found = self._client.get_experiment_by_name(name)
        return found.experiment_id if found else self._client.create_experiment(name)

    def child(self, name: str, parameters: Mapping[str, Any]) -> "_Mlflow":
        return _Mlflow(name, parameters, self)

    def log(self, metrics: Mapping[str, float], step: int) -> None:
        from mlflow.entities import Metric

        now_ms = int(time.time() * 1000)
        self._client.log_batch(self._id, [Metric(name, value, now_ms, step) for name, value in metrics.items()])

    def close(self, is_finished: bool) -> None:
        self._client.set_terminated(self._id, "FINISHED" if is_finished else "FAILED")


class _TensorBoard:
    """It writes to a temporary folder, and copies that into the store, which may be a bucket."""

    def __init__(self, folder: Location, parameters: Mapping[str, Any]) -> None:
        from tensorboardX import SummaryWriter

        self._folder, self._staging = folder, TemporaryDirectory()
        self._writer = SummaryWriter(self._staging.name)
        self._writer.add_text("recipe", "\n".join(f"    {key}: {value}" for key, value in parameters.items()))

    def child(self, name: str, parameters: Mapping[str, Any]) -> "_TensorBoard":
        return _TensorBoard(self._folder / _plain(name)[:200], parameters)

    def log(self, metrics: Mapping[str, float], step: int) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()
        self._copy()

    def close(self, is_finished: bool) -> None:
        self._writer.close()
        self._copy()
        self._staging.cleanup()

    def _copy(self) -> None:
        for file in Path(self._staging.name).iterdir():
            (self._folder / file.name).write_bytes(file.read_bytes())


class TrackedRun:
    """Without writers it does nothing. A writer that fails is dropped, since training matters more than its log."""

    def __init__(self, writers: Sequence[_Writer] = ()) -> None:
        self._writers, self._logged = list(writers), set[tuple[int, int]]()
        self._children: list[TrackedRun] = []

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Ray Tune pickles its callbacks, but only the driver's own copy ever logs."""
        return TrackedRun, ()

    def child(self, name: str, parameters: Mapping[str, Any]) -> "TrackedRun":
        self._children.append(TrackedRun(self._on_each("child", name, parameters)))
        return self._children[-1]

    def log_epoch(self, metrics: Mapping[str, Any], run: int = 0) -> None:
        """Each is logged once. `run` counts the runs of an ensemble."""
        if (run, metrics["epoch"]) not in self._logged:
            self._logged.add((run, metrics["epoch"]))
            prefix = f"run{run}/" if run else ""
            self._log({prefix + name: x for name, x in metrics.items() if name != "epoch"}, metrics["epoch"])

    def log_model(self, model: Model) -> None:
        for run, member in enumerate(model.network.card["members"]):
            for metrics in member["history"]:
                self.log_epoch(metrics, run)
        if not (holdout := model.card["holdout"]):
            return
        metrics = {"mean_f1": holdout["mean_f1"], "constant_f1": holdout["baselines"]["constant"]}
        metrics |= dict(zip(("mean_f1_low", "mean_f1_high"), holdout["interval"] or (), strict=False))
        metrics |= {
            f"f1/{_plain(label)}": one["f1"] for label, one in zip(model.labels, holdout["labels"], strict=True)
        }
        self._log({"model/dev_f1": model.card.get("dev_f1")} | {f"holdout/{name}": x for name, x in metrics.items()}, 0)

    def close(self, is_finished: bool) -> None:
        for child in self._children:
            child.close(is_finished)
        self._on_each("close", is_finished)

    def _log(self, metrics: Mapping[str, Any], step: int) -> None:
        numbers = {name: float(x) for name, x in metrics.items() if isinstance(x, int | float) and math.isfinite(x)}
        self._on_each("log", numbers, step)

    def _on_each(self, method: str, *arguments: object) -> list[Any]:
        results = []
        for writer in list(self._writers):
            try:
                results.append(getattr(writer, method)(*arguments))
            except Exception as error:  # each tracking server's client has errors of its own
                log.warning("track: going on without a tracker, which failed: %s", without_secrets(str(error)))
                self._writers.remove(writer)
        return results


@contextmanager
def tracked_run(
    trackers: Sequence[str], root: Location, name: str, parameters: Mapping[str, Any]
) -> Iterator[TrackedRun]:
    writers: list[_Writer] = []
    if "mlflow" in trackers:
        try:
            writers.append(_Mlflow(name, parameters))
        except Exception as error:
            raise InputError(f"MLflow cannot start a run ({error}). Check MLFLOW_TRACKING_URI.") from error
    if "tensorboard" in trackers:
        writers.append(_TensorBoard(root / "tensorboard" / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}", parameters))
    run, is_finished = TrackedRun(writers), False
    try:
        yield run
        is_finished = True
    finally:
        run.close(is_finished)


def _plain(text: str) -> str:
    """MLflow takes few characters in a metric's name, and a folder's name must stay one folder."""
    return re.sub(r"[^\w=,-]+", "_", text)
