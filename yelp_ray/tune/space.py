"""Search spaces for `tune`: for each recipe key, a list of choices or a range."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from yelp_ray.common.errors import InputError
from yelp_ray.recipes import read_yaml_mapping
from yelp_ray.recipes.schema import Deciding, Resources, Scoring
from yelp_ray.store.location import Location

DEFAULT_SPACE = Path(__file__).with_name("default_space.yaml")

# All trials must be evaluated on the same businesses. A promise and resources are not hyperparameters.
_UNSEARCHABLE = {"dev_share", "holdout_share", "fold", "min_precision", *Resources.model_fields}
_AFTER_TRAINING = {*Scoring.model_fields, *Deciding.model_fields}

Settings = dict[str, Any]


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    is_log: bool

    def at(self, share: float) -> float:
        value = self.low * (self.high / self.low) ** share if self.is_log else self.low + (self.high - self.low) * share
        return float(f"{value:.3g}")


@dataclass(frozen=True)
class Space:
    choices: dict[str, list[Any]]
    ranges: dict[str, Range]
    post_training_choices: dict[str, list[Any]]
    """Keys that act after training. They are all tried on the winner."""

    @classmethod
    def read(cls, file: Location, fixed: set[str]) -> "Space":
        """Keys in `fixed` were set by the user, and are not searched."""
        space = cls({}, {}, {})
        for key, values in read_yaml_mapping(file).items():
            if key in _UNSEARCHABLE:
                raise InputError(f"{file}: {key} must be the same in all trials. Give it with --set.")
            if key in fixed:
                continue
            if isinstance(values, list) and values:
                (space.post_training_choices if key in _AFTER_TRAINING else space.choices)[key] = values
            elif key in _AFTER_TRAINING:
                raise InputError(f"{file}: {key} takes a list of choices.")
            else:
                space.ranges[key] = _read_range(f"{file}: {key}", values)
        return space

    @property
    def keys(self) -> set[str]:
        return {*self.choices, *self.ranges, *self.post_training_choices}

    def trials(self, count: int) -> list[Settings]:
        """Evenly spread settings. A longer list starts with the shorter one, so a search can be extended."""
        from scipy.stats import qmc  # slow to import

        combinations = math.prod(map(len, self.choices.values()))
        # A stride that is coprime with the number of combinations visits all of them, in a mixed order.
        stride = next(n for n in range(round(combinations * 0.618), 2 * combinations) if math.gcd(n, combinations) == 1)
        count = count if self.ranges else min(count, combinations)
        # Each combination of choices has its own Halton sequence, so that it covers the ranges by itself.
        samplers = [qmc.Halton(len(self.ranges) or 1, seed=number) for number in range(min(count, combinations))]
        trials = []
        for number in range(count):
            trial, rest = {}, number * stride % combinations
            for key, values in self.choices.items():
                rest, index = divmod(rest, len(values))
                trial[key] = values[index]
            [point] = samplers[number % combinations].random()
            trials.append(
                trial | {key: span.at(share) for (key, span), share in zip(self.ranges.items(), point, strict=False)}
            )
        return trials

    def check(self, count: int, recipe_with: Callable[[Settings], object]) -> None:
        """Refuse a wrong key or value before any work."""
        if count < 1:
            raise InputError("--trials must be at least 1.")
        for trial, settings in product(self.trials(count), self.post_training_grid()):
            recipe_with(trial | settings)

    def post_training_grid(self) -> list[Settings]:
        return [
            dict(zip(self.post_training_choices, values, strict=True))
            for values in product(*self.post_training_choices.values())
        ]


def _read_range(where: str, values: Any) -> Range:
    try:
        [(kind, bounds)] = values.items()
        low, high = map(float, bounds)
        is_log = {"uniform": False, "log_uniform": True}[kind]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{where} must be a list of choices, {{uniform: [low, high]}} or {{log_uniform: [low, high]}}."
        ) from None
    if not low < high or (is_log and low <= 0):
        raise InputError(f"{where} needs low < high{', both above 0' * is_log}.")
    return Range(low, high, is_log)
