"""Tell what a restaurant is like from its users' photos. Each command is a function here."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from yelp_ray.errors import ConflictError, InputError, YelpRayError

# These libraries report usage unless told otherwise, some on import. Workers import this module first too.
for _switch in ("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

if TYPE_CHECKING:
    from yelp_ray.api.evaluation import evaluate
    from yelp_ray.api.labelling import load_model
    from yelp_ray.api.pipeline import demo, ingest, predict, rescore, run, score, train, tune
    from yelp_ray.api.reports import explain, report
    from yelp_ray.api.upkeep import gc, models, promote, status

_MODULES = {
    name: f"yelp_ray.api.{module}"
    for module, names in {
        "evaluation": ["evaluate"],
        "labelling": ["load_model"],
        "pipeline": ["demo", "ingest", "predict", "rescore", "run", "score", "train", "tune"],
        "reports": ["explain", "report"],
        "upkeep": ["gc", "models", "promote", "status"],
    }.items()
    for name in names
}


def __getattr__(name: str) -> Any:
    """Load the API on first use, so that `--help`, `load_model` and `yelp_ray.vision` do not pay for Ray."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
