"""The parts of the closing summary that say how good a model is: its figures, its promise, a comparison, its health."""

import shlex
from collections.abc import Iterator
from typing import Any

from yelp_ray.common.summary import Summary

Lines = Iterator[tuple[str, str]]


def tables(summary: Summary) -> Iterator[list[dict[str, Any]]]:
    if summary.labels and (summary.trained is not None or not summary.model):
        shown = ("precision", "recall", "f1", "f1_interval", "support")
        yield [{"label": label, **{key: x[key] for key in shown if key in x}} for label, x in summary.labels.items()]
    if summary.promise and summary.trained is not None:
        yield [
            {"promise": label, **{key: one[key] for key in ("target", "precision", "coverage")}, "says": _says(one)}
            for label, one in summary.promise.items()
        ]
    if summary.comparison and summary.comparison["labels"] and not summary.model:
        yield [{"label": label, **figures} for label, figures in summary.comparison["labels"].items()]


def _says(promise: dict[str, Any]) -> str:
    sides = [word for word, cut in (("yes", "yes_above"), ("no", "no_below")) if promise[cut] is not None]
    return f"{', '.join(sides)} or unsure" if sides else "only unsure: it cannot reach the target"


def model_lines(summary: Summary) -> Lines:
    if summary.holdout_businesses:
        businesses = (
            f"{summary.holdout_businesses:,} businesses{', cross-validated' if summary.cross_validated else ''}"
        )
        yield (
            "held-out F1",
            f"{summary.mean_f1:.3f} ({_interval(summary.interval)}, {businesses}); "
            f"the best constant answer has {summary.constant_f1:.3f}",
        )
    if summary.promise:
        coverage = sum(one["coverage"] for one in summary.promise.values()) / len(summary.promise)
        yield "promise", f"{coverage:.0%} of its decisions are yes or no. F1 is that of deciding them all"
        if hopeless := [label for label, one in summary.promise.items() if one["precision"] is None]:
            yield "", f"cannot reach the target: {', '.join(hopeless)}"
    if summary.no_skill:
        yield "no skill", f"no better than the base rate, as far as the answers show: {', '.join(summary.no_skill)}"
    if summary.unvalidated:
        yield "unvalidated", f"too few answers to check, so no F1 covers: {', '.join(summary.unvalidated)}"


def comparison_lines(summary: Summary) -> Lines:
    if not (figures := summary.comparison):
        return
    a, b = figures["a"], figures["b"]
    if figures["businesses"]:
        yield "compared", f"F1 {figures['f1_a']:.3f} for {a} and {figures['f1_b']:.3f} for {b}"
        interval = _interval(figures["interval"], "+.3f")
        yield "difference", f"{figures['difference']:+.3f} ({interval}, {figures['businesses']:,} businesses)"
    else:
        yield "compared", f"no labelled business can judge both {a} and {b}"
    yield "better", summary.better or "the data cannot tell"
    yield (
        "flips",
        f"{figures['flips']:,} of {figures['decisions']:,} decisions, in {figures['businesses_flipped']:,} businesses",
    )
    if figures["unsure_a"] or figures["unsure_b"]:
        yield "unsure", f"{figures['unsure_a']:,} decisions of {a}, and {figures['unsure_b']:,} of {b}"
    yield from ((topic, f"{b} {topic} {' and '.join(figures[topic])}") for topic in ("adds", "loses") if figures[topic])
    if summary.promoted is not None:
        yield "promoted", f"yes: {b} now serves" if summary.promoted else f"no: {a} still serves"
    elif figures["suggested"]:
        yield "to switch", shlex.join(["yelp-ray", "promote", figures["suggested"], "--store", str(summary.store)])


def health_lines(summary: Summary) -> Lines:
    if summary.got_worse:
        yield "WORSE", "the model has got worse since its training day. Check the new labels, then `yelp-ray retrain`"
    if summary.broken_promises:
        yield "", f"less precise than promised: {', '.join(summary.broken_promises)}"
    if summary.current_f1 is not None:
        spread = f"{_interval(summary.current_interval)}, {summary.current_businesses:,} businesses"
        yield "current F1", f"{summary.current_f1:.3f} ({spread}), with today's labels"
    if since := summary.labelled_since_training:
        yield (
            "",
            f"{since['mean_f1']:.3f} ({_interval(since['interval'])}) on the {since['businesses']:,} labelled since",
        )
    if summary.current_precision is not None:
        yield "", f"{summary.current_precision:.1%} of the promised decisions are right"
    if photos := summary.new_photos:
        yield (
            "DRIFT" if photos["drifted"] else "new photos",
            f"{photos['photos']:,} photos since training lie {photos['distance']:.2f} times as far out as the "
            f"training ones, and {photos['unfamiliar_share']:.0%} are unfamiliar, where 5% is usual",
        )


def _interval(ends: list[float] | None, form: str = ".3f") -> str:
    return f"95% interval {ends[0]:{form}} to {ends[1]:{form}}" if ends else "too few for an interval"
