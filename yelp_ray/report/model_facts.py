"""What the report says about training and quality. It all comes from the models' cards."""

import math
from typing import Any

from yelp_ray.report.charts import Chart, Line, line_chart
from yelp_ray.store.models import Model
from yelp_ray.validation.intervals import MIN_GROUPS

MAX_CURVES = 6
GREY = 6


def training_facts(model: Model, models: list[Model]) -> dict[str, Any]:
    """The model's own curves first, then those of the newest other networks with the same labels."""
    networks: dict[str, Model] = {}
    for one in (model, *reversed(models)):
        if one.labels == model.labels:
            networks.setdefault(one.card["network"], one)
    runs = [{"model": one.id, **member} for one in networks.values() for member in one.network.card["members"]]
    if not (runs := [run for run in runs if run["history"]][:MAX_CURVES]):
        return {"runs": [], "charts": []}
    epochs: dict[float, str] = {n: str(n) for n in range(1, max(len(run["history"]) for run in runs) + 1)}

    def chart(title: str, *keys: str) -> Chart:
        lines = [
            Line(
                [(epoch["epoch"], epoch[key]) for epoch in run["history"] if math.isfinite(epoch[key])],
                n,
                key == "loss",
            )
            for n, run in enumerate(runs)
            for key in keys
        ]
        return line_chart(title, "epoch", lines, epochs)

    return {
        "runs": runs,
        "charts": [
            chart("Loss on dev, and on train (dashed)", "dev_loss", "loss"),
            chart("Dev F1 by photo", "photo_f1"),
            chart("Dev F1 by business", "business_f1"),
        ],
    }


def quality_charts(model: Model) -> list[Chart]:
    if not (holdout := model.card["holdout"]):
        return []
    sizes = {math.log2(size["photos"]): size for size in holdout["by_photos"]}
    by_photos = [Line([(x, size["mean_f1"]) for x, size in sizes.items()])]
    intervals = {
        x: size["interval"] for x, size in sizes.items() if size["interval"] and size["businesses"] >= MIN_GROUPS
    }
    by_photos += [Line([(x, interval[end]) for x, interval in intervals.items()], is_dashed=True) for end in (0, 1)]
    reliability = [
        Line([(band["said"], band["true"]) for band in holdout["calibration"]]),
        Line([(0, 0), (1, 1)], colour=GREY, is_dashed=True),
    ]
    return [
        line_chart(
            "F1 against the number of photos, with its 95% interval",
            "photos of a business",
            by_photos,
            {x: f"{size['photos']:,}+" for x, size in sizes.items()},
        ),
        line_chart(
            "Calibration: how often a label was true",
            "probability given",
            reliability,
            {x: f"{x:g}" for x in (0, 0.25, 0.5, 0.75, 1)},
        ),
    ]
