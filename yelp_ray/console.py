"""What the command line prints: logs on standard error, and the closing summary on standard output."""

import logging
from collections.abc import Iterator

from yelp_ray.progress import console, log
from yelp_ray.summary import Summary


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
    return "\n".join(f"{topic:<12} {text}" for topic, text in _lines(summary))


def _lines(s: Summary) -> Iterator[tuple[str, str]]:
    if s.synthetic:
        yield "data", "synthetic: these figures say nothing about real photos"
    if s.photos is not None:
        yield "store", f"{s.store}"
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
            ("trained a model" if s.trained else "trained nothing", s.trained),
            ("scored {:,} photos", s.photos_scored),
        )
        if count is not None
    ]
    if work:
        yield "this run", f"{', '.join(work)}, in {s.seconds:,.0f} s"
    if s.model:
        serves = f", but {s.serving} serves. To switch: yelp-ray promote {s.model}"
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
    if s.output:
        yield "submission", f"{s.output} ({s.output_rows:,} businesses)"
    if s.predictions_current is False:
        yield "to do", f"score {s.photos_unscored:,} photos, then predict" if s.photos_unscored else "predict"
    if s.plan:
        yield "cluster", f"{s.plan['cpus']} CPUs, {s.plan['gpus']} GPUs"
        yield from ((f"  {stage}", text) for stage, text in s.plan.items() if isinstance(text, str))
