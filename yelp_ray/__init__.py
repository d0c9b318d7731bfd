"""Tell what a restaurant is like from its users' photos. Each command is a function here."""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from yelp_ray.common.errors import ConflictError, InputError, YelpRayError

# These libraries report usage unless told otherwise, some on import. Workers import this module first too.
for _switch in ("OPENVINO_TELEMETRY_OPTOUT", "NNCF_CI", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

if TYPE_CHECKING:
    from yelp_ray.api.evaluation import evaluate
    from yelp_ray.api.labelling import load_model
    from yelp_ray.api.lifecycle import compare, models, name, promote, retrain
    from yelp_ray.api.maintenance import gc, status
    from yelp_ray.api.pipeline import demo, ingest, predict, rescore, run, score, train, tune
    from yelp_ray.api.reports import explain, predictions, report, review, search

_MODULES = {
    name: f"yelp_ray.api.{module}"
    for module, names in {
        "evaluation": ["evaluate"],
        "labelling": ["load_model"],
        "pipeline": ["demo", "ingest", "predict", "rescore", "run", "score", "train", "tune"],
        "reports": ["explain", "predictions", "report", "review", "search"],
        "lifecycle": ["compare", "models", "name", "promote", "retrain"],
        "maintenance": ["gc", "status"],
    }.items()
    for name in names
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        """Load the API on first use, so that `--help`, `load_model` and `yelp_ray.vision` do not pay for Ray."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __setattr__(self, name: str, value: object) -> None:
        """`yelp_ray.train` is the function. Importing the stage's package of that name must not replace it."""
        if not (name in _MODULES and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_MODULES]


sys.modules[__name__].__class__ = _Package
