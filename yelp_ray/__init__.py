"""Tell what a restaurant is like from its users' photos. Each command is a function here."""

import os
from typing import TYPE_CHECKING, Any

from yelp_ray.errors import ConflictError, InputError, YelpRayError

# These libraries report usage unless told otherwise, some on import. Workers import this module first too.
for _switch in ("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

if TYPE_CHECKING:
    from yelp_ray.api import demo, ingest, predict, run, score, status, train

__all__ = [
    "ConflictError",
    "InputError",
    "YelpRayError",
    "demo",
    "ingest",
    "predict",
    "run",
    "score",
    "status",
    "train",
]


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `--help` and `yelp_ray.vision` do not pay for Ray."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from yelp_ray import api

    return getattr(api, name)
