"""Learning-rate schedules, as factors of the base rate."""

import math

WARMUP_SHARE = 0.1
# The paper does not give its constants. These are the ones in Caffe's own examples.
INV_GAMMA = 1e-4
INV_POWER = 0.75


def cosine(progress: float) -> float:
    """A linear rise, then half a cosine wave, as `progress` through the stage goes from 0 to 1."""
    if progress < WARMUP_SHARE:
        return progress / WARMUP_SHARE
    return (1 + math.cos(math.pi * (progress - WARMUP_SHARE) / (1 - WARMUP_SHARE))) / 2


def inv(step: int) -> float:
    return (1 + INV_GAMMA * step) ** -INV_POWER
