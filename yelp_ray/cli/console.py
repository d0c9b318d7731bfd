"""What the command line prints: logs on standard error, and the closing summary on standard output."""

import logging
from collections.abc import Iterator
from typing import Any

from yelp_ray.common.progress import console, log
from yelp_ray.common.summary import Summary


class _ConsoleHandler(logging.Handler):
    """Prints through the progress bars' console, so that lines appear above a bar and not across it."""

    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record), soft_wrap=True, emoji=False)


def show_logs() -> None:
    handler = _ConsoleHandler()
    if not console.is_terminal:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)


def describe(summary: Summary) -> str:
    lines = "\n".join(f"{topic:<12} {text}" for topic, text in _lines(summary))
    return "\n\n".join(filter(None, [*map(_table, _tables(summary)), lines]))


def _table(rows: list[dict[str, Any]]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else ""
        if isinstance(value, list):
            return " to ".join(map(text, value))
        if isinstance(value, dict):
            return _assignments(value)
        return f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)

    cells = [[name.replace("_", " ") for name in rows[0]], *([text(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _assignments(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


def _tables(s: Summary) -> Iterator[list[dict[str, Any]]]:
    yield from filter(None, (s.leaderboard, s.models, s.chores, s.explanation))
    if s.labels:
        yield [{"label": label, **figures} for label, figures in s.labels.items()]


def _lines(s: Summary) -> Iterator[tuple[str, str]]:
    if s.synthetic:
        yield "data", "synthetic: these figures say nothing about real photos"
    if s.store:
        yield "store", s.store + (" (not made yet)" if s.photos is None else "")
    if s.models == []:
        yield "models", "none yet"
    if s.chores is not None:
        yield "gc", "nothing to do" if not s.chores else "a dry run: nothing was changed" if s.dry_run else "done"
    if s.photos is not None:
        rejects = f", {s.rejects:,} files rejected" if s.rejects else ""
        yield (
            "holds",
            f"{s.photos:,} photos of {s.businesses:,} businesses ({s.businesses_labelled:,} labelled){rejects}",
        )
    work = [
        text.format(count)
        for text, count in (
            ("read {:,} files", s.files_read),
            ("rejected {:,}", s.photos_rejected or None),
            ("ran {:,} trials", s.trials_run),
            ("trained a model" if s.trained else "trained nothing", s.trained),
            ("scored {:,} photos", s.photos_scored),
        )
        if count is not None
    ]
    if work:
        yield "this run", f"{', '.join(work)}, in {s.seconds:,.0f} s"
    if s.winning_settings:
        yield "winner", _assignments(s.winning_settings)
    if s.interval and s.labels:
        ignored = f"; {s.businesses_ignored:,} more have no truth" if s.businesses_ignored else ""
        interval = f"95% interval {s.interval[0]:.4f} to {s.interval[1]:.4f}"
        yield "mean F1", f"{s.mean_f1:.4f} ({interval}, {s.businesses:,} businesses{ignored})"
    if s.model:
        serves = f", but {s.serving or 'no model'} serves. To switch: yelp-ray promote {s.model}"
        yield "model", s.model + (", which serves" if s.model == s.serving else serves)
    if s.interval and s.holdout_businesses:
        yield (
            "held-out F1",
            f"{s.mean_f1:.3f} (95% interval {s.interval[0]:.3f} to {s.interval[1]:.3f}, {s.holdout_businesses:,} "
            f"businesses); the best constant answer has {s.constant_f1:.3f}",
        )
    if s.predictions:
        fallbacks = s.businesses_without_photos
        yield (
            "predictions",
            s.predictions + (f" ({fallbacks:,} businesses had no photo)" if fallbacks else ""),
        )
    if s.changes:
        changed, added, removed = (
            len(s.changes[key]) for key in ("labels_changed", "businesses_added", "businesses_removed")
        )
        yield "changes", f"{changed:,} businesses have other labels, {added:,} are new and {removed:,} have gone"
        yield "record", f"{s.record}"
    if s.output:
        yield "output", f"{s.output} ({s.output_rows:,} businesses)"
    if s.report:
        yield "report", s.report
    if s.predictions_current is False:
        yield "to do", f"score {s.photos_unscored:,} photos, then predict" if s.photos_unscored else "predict"
    if s.plan:
        yield "cluster", f"{s.plan['cpus']} CPUs, {s.plan['gpus']} GPUs"
        yield from ((f"  {stage}", text) for stage, text in s.plan.items() if isinstance(text, str))
