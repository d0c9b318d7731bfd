"""What a command returns."""

import time
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ParamSpec

Arguments = ParamSpec("Arguments")

Facts = dict[str, Any]
"""Some of a summary's fields. Each stage's result gives its own."""


@dataclass
class Summary:
    """Fields that do not apply to a command are None, and are left out of its JSON."""

    store: str | None = None
    synthetic: bool | None = None
    seconds: float | None = None

    # Totals in the store.
    photos: int | None = None
    businesses: int | None = None
    businesses_labelled: int | None = None
    rejects: int | None = None

    # Done by this call.
    files_read: int | None = None
    photos_rejected: int | None = None
    files_ignored: dict[str, int] | None = None
    labelled_without_photos: list[str] | None = None
    photos_scored: int | None = None
    trained: bool | None = None

    # The model that was used, and its F1 on held-out businesses.
    model: str | None = None
    name: str | None = None
    note: str | None = None
    serving: str | None = None
    mean_f1: float | None = None
    interval: list[float] | None = None
    constant_f1: float | None = None
    holdout_businesses: int | None = None
    cross_validated: bool | None = None
    unvalidated: list[str] | None = None
    no_skill: list[str] | None = None
    promise: dict[str, dict[str, Any]] | None = None
    labels_not_in_model: list[str] | None = None

    # That model against another.
    comparison: dict[str, Any] | None = None
    better: str | None = None
    promoted: bool | None = None

    # The serving model, as the last night found it.
    current_f1: float | None = None
    current_interval: list[float] | None = None
    current_businesses: int | None = None
    current_precision: float | None = None
    broken_promises: list[str] | None = None
    labelled_since_training: dict[str, Any] | None = None
    got_worse: bool | None = None
    new_photos: dict[str, Any] | None = None

    predictions: str | None = None
    businesses_without_photos: int | None = None
    output: str | None = None
    output_rows: int | None = None
    report: str | None = None
    explanation: list[dict[str, Any]] | None = None
    matches: list[dict[str, Any]] | None = None
    suspects: list[dict[str, Any]] | None = None
    to_label: list[dict[str, Any]] | None = None

    leaderboard: list[dict[str, Any]] | None = None
    trials_run: int | None = None
    winning_settings: dict[str, Any] | None = None

    labels: dict[str, dict[str, Any]] | None = None
    businesses_ignored: int | None = None

    changes: dict[str, Any] | None = None
    record: str | None = None
    models: list[dict[str, Any]] | None = None
    chores: list[dict[str, str]] | None = None
    dry_run: bool | None = None

    photos_unscored: int | None = None
    predictions_current: bool | None = None
    last_night: dict[str, str | None] | None = None
    plan: dict[str, Any] | None = None

    @classmethod
    def of(cls, *parts: Facts) -> "Summary":
        """Merge the parts. Later ones override earlier ones."""
        return cls(**ChainMap(*reversed(parts)))

    def as_dict(self) -> dict[str, Any]:
        """After a comparison, `better` stays even if it is None, as that is its answer."""
        answered = {"better"} if self.comparison else set()
        return {name: value for name, value in vars(self).items() if value is not None or name in answered}


def timed(command: Callable[Arguments, Summary]) -> Callable[Arguments, Summary]:
    @wraps(command)
    def timed_command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Summary:
        started = time.monotonic()
        return replace(command(*args, **kwargs), seconds=round(time.monotonic() - started, 2))

    return timed_command
