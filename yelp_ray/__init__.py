"""Tell what a restaurant is like from its users' photos. Each command is a function here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from yelp_ray.errors import ConflictError, InputError, YelpRayError

# These libraries report usage unless told otherwise, some on import. Workers import this module first too.
for _switch in ("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

if TYPE_CHECKING:
    from yelp_ray.api import demo, gc, ingest, models, predict, promote, rescore, run, score, status, train, tune
    from yelp_ray.evaluation import evaluate

__all__ = [
    "ConflictError",
    "InputError",
    "YelpRayError",
    "demo",
    "evaluate",
    "gc",
    "ingest",
    "models",
    "predict",
    "promote",
    "rescore",
    "run",
    "score",
    "status",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `--help` and `yelp_ray.vision` do not pay for Ray."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("yelp_ray.evaluation" if name == "evaluate" else "yelp_ray.api"), name)
