"""Checking that a quantised graph is accurate enough to score with, by its effect on the business head."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino
import pandas as pd

from yelp_ray.business.cross_fit import HeadFit, HeadRows
from yelp_ray.business.head import Pooling, reduction_of
from yelp_ray.business.metrics import log_loss_per_row
from yelp_ray.business.pooling import reduce_bags
from yelp_ray.common.progress import log
from yelp_ray.vision.openvino_engine import OpenVinoEngine

MAX_LOSS_RISE = 0.01
# The loss says little when the head has learnt little, so the embeddings must stay close as well.
MIN_COSINE = 0.9


@dataclass
class CheckSample:
    images: np.ndarray
    owners: np.ndarray
    """For each image, its business's row in `truth` and `groups`."""
    truth: np.ndarray
    groups: np.ndarray


def check_int8(
    graph: openvino.Model, quantised: openvino.Model, sample: CheckSample, pooling: Pooling
) -> dict[str, Any]:
    """Fit a head on each graph's scores of the same photos, and compare their cross-validated losses."""
    exact, int8 = (OpenVinoEngine(model)(sample.images) for model in (graph, quantised))
    column = int(pooling == "embedding")
    rise = _head_loss(int8[column], sample, pooling) / _head_loss(exact[column], sample, pooling) - 1
    cosine = float((exact[1] * int8[1]).sum(axis=1).mean())
    passed = rise <= MAX_LOSS_RISE and cosine >= MIN_COSINE
    log.info(
        "train: on %d photos int8 moves the business head's loss by %+.1f%%, with an embedding cosine of %.3f: %s",
        *(len(sample.images), 100 * rise, cosine, "CPUs will score in int8" if passed else "keeping floating point"),
    )
    return {"photos": len(sample.images), "loss_rise": rise, "cosine": cosine, "passed": passed}


def _head_loss(scores: np.ndarray, sample: CheckSample, pooling: Pooling) -> float:
    bags, businesses = pd.factorize(sample.owners, sort=True)
    pooled = reduce_bags(bags, np.arange(len(bags)), scores, reduction_of(pooling))
    truth, all_rows = sample.truth[businesses], np.ones(len(businesses), bool)
    fit = HeadFit(pooling, "half", pooled, truth, HeadRows(all_rows, all_rows, all_rows, sample.groups[businesses]))
    return float(log_loss_per_row(fit.cross_validate()[0], truth).mean())
