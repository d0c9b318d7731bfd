"""What the command line prints: logs on standard error, and the closing summary on standard output."""

import io
import logging
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.table import Table

from yelp_ray.cli import quality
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


def as_text(summary: Summary) -> str:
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

    table = Table(*(name.replace("_", " ") for name in rows[0]), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(text, row.values()))
    # As plain text, never folded or cut, so that ids can be copied from it.
    plain = Console(file=(page := io.StringIO()), width=10_000, markup=False, emoji=False, color_system=None)
    plain.print(table)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _assignments(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())


def _tables(summary: Summary) -> Iterator[list[dict[str, Any]]]:
    hidden = {"applies", "strongest_for", "strongest_against"}
    explanation = [{key: x for key, x in row.items() if key not in hidden} for row in summary.explanation or ()]
    to_label = [{"to_label": row["business_id"], "photos": row["photos"]} for row in summary.to_label or ()]
    yield from filter(None, (summary.leaderboard, summary.models, summary.chores, explanation, summary.matches))
    if not summary.output:
        yield from filter(None, (summary.suspects, to_label))
    yield from quality.tables(summary)


def _lines(summary: Summary) -> Iterator[tuple[str, str]]:
    if summary.synthetic:
        yield "data", "synthetic: these figures say nothing about real photos"
    if summary.store:
        yield "store", summary.store + (" (not made yet)" if summary.photos is None else "")
    if summary.models == []:
        yield "models", "none yet"
    if len(summary.models or ()) > 1:
        yield "models", "each F1 is from that model's own day and businesses. To rank two: yelp-ray compare A B"
    if summary.chores is not None:
        yield (
            "gc",
            "nothing to do" if not summary.chores else "a dry run: nothing was changed" if summary.dry_run else "done",
        )
    if summary.photos is not None:
        rejects = f", {summary.rejects:,} files rejected" if summary.rejects else ""
        yield (
            "holds",
            f"{summary.photos:,} photos of {summary.businesses:,} businesses "
            f"({summary.businesses_labelled:,} labelled){rejects}",
        )
    work = [
        text.format(count)
        for text, count in (
            ("read {:,} files", summary.files_read),
            ("rejected {:,}", summary.photos_rejected or None),
            ("ran {:,} trials", summary.trials_run),
            ("trained a model" if summary.trained else "trained nothing", summary.trained),
            ("scored {:,} photos", summary.photos_scored),
        )
        if count is not None
    ]
    if work:
        yield "this run", f"{', '.join(work)}, in {summary.seconds:,.0f} s"
    if summary.winning_settings:
        yield "winner", _assignments(summary.winning_settings)
    if summary.interval and not summary.model:
        ignored = f"; {summary.businesses_ignored:,} more have no truth" if summary.businesses_ignored else ""
        interval = f"95% interval {summary.interval[0]:.4f} to {summary.interval[1]:.4f}"
        yield "mean F1", f"{summary.mean_f1:.4f} ({interval}, {summary.businesses:,} businesses{ignored})"
    if summary.model:
        serves = (
            ", which serves" if summary.model == summary.serving else f", but {summary.serving or 'no model'} serves"
        )
        yield "model", summary.model + (f" ({summary.name})" if summary.name else "") + serves
    for lines in (quality.model_lines, quality.comparison_lines, quality.health_lines):
        yield from lines(summary)
    if summary.suspects is not None:
        yield (
            "review",
            f"{len(summary.suspects)} answers to check, and {len(summary.to_label or ())} businesses to label",
        )
    if summary.labels_not_in_model:
        names = ", ".join(summary.labels_not_in_model)
        yield "not learnt", f"the source has labels that this model lacks: {names}. To add them, train and promote"
    if summary.predictions:
        fallbacks = summary.businesses_without_photos
        yield (
            "predictions",
            summary.predictions + (f" ({fallbacks:,} businesses had no photo)" if fallbacks else ""),
        )
    if summary.changes:
        changed, added, removed = (
            len(summary.changes[key]) for key in ("labels_changed", "businesses_added", "businesses_removed")
        )
        yield "changes", f"{changed:,} businesses have other labels, {added:,} are new and {removed:,} have gone"
        if (previous := summary.changes["previous_model"]) not in (None, summary.model):
            yield "", f"the predictions before were those of model {previous}"
        yield "record", f"{summary.record}"
    if summary.output:
        rows = (
            "photos" if summary.matches is not None else "questions" if summary.suspects is not None else "businesses"
        )
        yield "output", f"{summary.output} ({summary.output_rows:,} {rows})"
    if summary.report:
        yield "report", summary.report
    if summary.predictions_current is False:
        yield (
            "to do",
            f"score {summary.photos_unscored:,} photos, then predict" if summary.photos_unscored else "predict",
        )
    if night := summary.last_night:
        outcome = {"ok": "ok", "failed": f"FAILED: {night['error']}"}.get(str(night["status"]), "running, or killed")
        yield "last night", f"{str(night['started'])[:16].replace('T', ' ')} UTC, {outcome}"
    if summary.plan:
        yield "cluster", f"{summary.plan['cpus']} CPUs, {summary.plan['gpus']} GPUs"
        yield from ((f"  {stage}", text) for stage, text in summary.plan.items() if isinstance(text, str))
