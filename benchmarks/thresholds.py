"""Time each threshold search on 100,000 synthetic businesses with nine labels."""

import time

import numpy as np

from yelp_ray.business.thresholds import fit_thresholds

rng = np.random.default_rng(0)
scores = rng.random((100_000, 9))
truth = 1.0 * (rng.random(scores.shape) < scores)
for method in ("single", "per_label", "bagged"):
    started = time.perf_counter()
    fit_thresholds(scores, truth, method)
    print(f"{method}: {time.perf_counter() - started:.1f} s")
