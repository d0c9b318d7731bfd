"""In which order answers are worth checking, and businesses worth labelling."""

import numpy as np

from yelp_ray.business.pooling import Pooled


def suspect_answers(probabilities: np.ndarray, truth: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the answers that the model finds least likely. It disagrees with each of them."""
    doubts = np.nan_to_num(np.abs(truth - probabilities)).ravel()
    cells = np.argsort(-doubts, kind="stable")[:count]
    return np.divmod(cells[doubts[cells] > 0.5], truth.shape[1])


def labelling_order(businesses: Pooled, is_labelled: np.ndarray, count: int) -> list[int]:
    """Rows of the others. Each is the one whose answers would most reduce the ridge's variance on all the rest.

    That favours businesses which have many photos, and are like many others but unlike the labelled ones. It does not
    ask which ones the model finds hard: those taught it less, and would make its figures look worse than they are.
    """
    centred = businesses.values - businesses.values.mean(axis=0)
    # The inverse of the ridge's own weights, at a typical penalty.
    noise = max(np.square(centred).sum(axis=1).mean(), 1e-12) * (businesses.counts + 1) / businesses.counts
    known, others = centred[is_labelled] / np.sqrt(noise[is_labelled])[:, None], np.flatnonzero(~is_labelled)
    covariance = centred[others] @ np.linalg.solve(np.eye(centred.shape[1]) + known.T @ known, centred[others].T)
    chosen: list[int] = []
    for _ in range(min(count, len(others))):
        variances = covariance.diagonal() + noise[others]
        gains = (np.einsum("ij,ij->i", covariance, covariance) - covariance.diagonal() ** 2) / variances
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    return others[chosen].tolist()
