"""Turning scores into probabilities, knowing how many photos they rest on and how labels go together."""

import numpy as np
from scipy.special import expit

from yelp_ray.business.metrics import label_rates

# Under one L2 penalty, a larger scale holds a term less tightly. What all labels share is held loosely.
_SHARED_SCALE = 4.0
_LABEL_SLOPE_SCALE = 0.5
_INTERCEPT_SCALES = (3.0, 0.5)
# Confidence is halfway to its limit at about this many photos. The fit takes the value that suits the data.
_HALFWAY_PHOTOS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)


def _basis(scores: np.ndarray, photos: np.ndarray, halfway: np.ndarray) -> np.ndarray:
    """The scores and a constant, then both again times a confidence that is 0 for one photo and nears 1.

    The curve is that of a mean whose variance is part the business's own, and part falls with its photos.
    """
    plain = np.column_stack([scores, np.ones(len(scores))])
    return np.hstack([plain, plain * ((photos - 1) / (photos + halfway))[:, None]])


def calibrate(scores: np.ndarray, photos: np.ndarray, calibration: np.ndarray, halfway: np.ndarray) -> np.ndarray:
    return expit(_basis(scores, photos, halfway) @ calibration)


def fit_calibration(
    scores: np.ndarray, photos: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A logistic regression whose matrix is a sum of few terms, so that a few hundred businesses fit it."""
    from scipy.optimize import minimize  # slow to import, and not needed to predict

    terms = _terms(truth)
    cell_weights, targets = weights[:, None] * ~np.isnan(truth), np.nan_to_num(truth)

    def loss_and_gradient(coefficients: np.ndarray, basis: np.ndarray) -> tuple[float, np.ndarray]:
        logits = basis @ np.tensordot(coefficients, terms, 1)
        loss = (cell_weights * (np.logaddexp(0, logits) - targets * logits)).sum()
        gradient = np.tensordot(terms, basis.T @ (cell_weights * (expit(logits) - targets)), 2)
        return loss + coefficients @ coefficients / 2, gradient + coefficients

    def fit(halfway: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        basis = _basis(scores, photos, halfway)
        result = minimize(loss_and_gradient, np.zeros(len(terms)), (basis,), "L-BFGS-B", jac=True, tol=1e-11)
        return result.fun, np.tensordot(result.x, terms, 1), halfway

    return min(map(fit, np.array(_HALFWAY_PHOTOS)[:, None]), key=lambda fitted: fitted[0])[1:]


def _terms(truth: np.ndarray) -> np.ndarray:
    labels = truth.shape[1]
    # The direction in which labels vary together most: on Yelp, from lunch with children to a classy dinner.
    main_axis = np.linalg.svd(np.nan_to_num(truth - label_rates(truth)), full_matrices=False).Vh[0]
    slopes = [_SHARED_SCALE * np.eye(labels), _SHARED_SCALE * np.outer(main_axis, main_axis)]
    slopes += [_LABEL_SLOPE_SCALE * np.diag(label) for label in np.eye(labels)]
    terms = []
    for half, intercept_scale in enumerate(_INTERCEPT_SCALES):
        blocks = [np.vstack([slope, np.zeros(labels)]) for slope in slopes]
        blocks += [np.vstack([np.zeros((labels, labels)), intercept_scale * label]) for label in np.eye(labels)]
        # As evidence grows, the point of even odds moves from the base rate to halfway between yes and no.
        blocks.append(np.vstack([np.zeros((labels, labels)), 4 * _SHARED_SCALE * (label_rates(truth) - 0.5)]))
        terms += [np.kron(np.eye(2)[:, [half]], block) for block in blocks]
    return np.array(terms)
