"""Where a line chart's points and ticks go. The template draws them, as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

LEFT, RIGHT, TOP, BOTTOM = 42, 308, 10, 170
MAX_TICKS = 6
MIN_SPAN = 0.04  # so that noise does not fill a chart

Point = tuple[float, float]


@dataclass
class Line:
    points: Sequence[Point]
    colour: int = 0
    is_dashed: bool = False


@dataclass
class Chart:
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]
    """In the picture's own coordinates."""
    box: tuple[int, int, int] = LEFT, RIGHT, BOTTOM


def line_chart(title: str, x_title: str, lines: Sequence[Line], x_ticks: dict[float, str]) -> Chart:
    heights = [y for line in lines for _, y in line.points]
    low, high = min(heights), max(heights)
    ticks = MaxNLocator(MAX_TICKS - 1, steps=[1, 2, 5, 10]).tick_values(low, max(high, low + MIN_SPAN))
    y_ticks = np.round(ticks, 6).tolist()

    def across(x: float) -> float:
        return round(float(np.interp(x, _span(list(x_ticks)), [LEFT + 12, RIGHT - 12])), 1)

    def up(y: float) -> float:
        return round(float(np.interp(y, _span(y_ticks), [BOTTOM, TOP])), 1)

    shown = list(x_ticks.items())[:: math.ceil(len(x_ticks) / MAX_TICKS)]
    return Chart(
        title,
        x_title,
        [(across(x), text) for x, text in shown],
        [(up(y), f"{y:g}") for y in y_ticks],
        [Line([(across(x), up(y)) for x, y in line.points], line.colour, line.is_dashed) for line in lines],
    )


def _span(values: Sequence[float]) -> Point:
    return (min(values), max(values)) if len(values) > 1 else (values[0] - 1, values[0] + 1)
