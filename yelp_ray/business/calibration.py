"""Calibration: from scores to probabilities, using the number of photos and the correlation between labels."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from yelp_ray.business.metrics import logistic_losses

# All terms have one L2 penalty, so a larger scale means less shrinkage. Terms shared by all labels shrink least.
_SHARED_SCALE = 4.0
_LABEL_SLOPE_SCALE = 0.5
_INTERCEPT_SCALES = (3.0, 0.5)
# Candidates for the number of photos at which confidence is about half its limit. The fit picks the best.
_HALFWAY_PHOTOS = 2.0 ** np.arange(7)[:, None]


def _basis(scores: np.ndarray, photos: np.ndarray, halfway: np.ndarray) -> np.ndarray:
    """The scores and a constant, then both again times a confidence that is 0 for one photo and nears 1.

    The curve follows from the variance of a mean score: one part is fixed, and the other falls with more photos.
    """
    plain = np.column_stack([scores, np.ones(len(scores))])
    return np.hstack([plain, plain * ((photos - 1) / (photos + halfway))[:, None]])


def calibrate(scores: np.ndarray, photos: np.ndarray, calibration: np.ndarray, halfway: np.ndarray) -> np.ndarray:
    return expit(_basis(scores, photos, halfway) @ calibration)


def slopes(photos: int, calibration: np.ndarray, halfway: np.ndarray) -> np.ndarray:
    """How much each score adds to each label's log-odds, for a business with this many photos."""
    labels = calibration.shape[1]
    logits = _basis(np.eye(labels + 1, labels), np.full(labels + 1, photos), halfway) @ calibration
    return logits[:-1] - logits[-1]


def fit_calibration(
    scores: np.ndarray, photos: np.ndarray, truth: np.ndarray, weights: np.ndarray, counts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a logistic regression whose weights are a sum of few terms, so that a few hundred businesses suffice.

    `weights` weigh the rows in the loss, and `counts` (1 by default) in the labels' rates and correlations.
    """
    # Slow to import, and not needed to predict.
    from scipy.optimize import OptimizeResult, minimize
    from scipy.sparse.linalg import LinearOperator

    terms, labels = _terms(truth, np.ones(len(truth)) if counts is None else counts), truth.shape[1]
    cell_weights, targets = weights[:, None] * ~np.isnan(truth), np.nan_to_num(truth)
    terms_transposed = terms.T.tocsr()

    def fit(halfway: np.ndarray, start: np.ndarray) -> OptimizeResult:
        basis = _basis(scores, photos, halfway)

        def logits_of(coefficients: np.ndarray) -> np.ndarray:
            return basis @ (terms_transposed @ coefficients).reshape(-1, labels)

        def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            logits = logits_of(coefficients)
            loss = (cell_weights * logistic_losses(logits, targets)).sum()
            gradient = terms @ (basis.T @ (cell_weights * (expit(logits) - targets))).ravel()
            return loss + coefficients @ coefficients / 2, gradient + coefficients

        def curvature(coefficients: np.ndarray) -> LinearOperator:
            probabilities = expit(logits_of(coefficients))
            cells = cell_weights * probabilities * (1 - probabilities)
            return LinearOperator(
                (len(start),) * 2,
                lambda step: terms @ (basis.T @ (cells * logits_of(step))).ravel() + step,
                dtype=float,
            )

        # Newton's method evaluates the costly loss about ten times, where L-BFGS needs hundreds.
        return minimize(loss_and_gradient, start, method="Newton-CG", jac=True, hess=curvature, tol=1e-6)

    fits: list[OptimizeResult] = []
    for halfway in _HALFWAY_PHOTOS:
        fits.append(fit(halfway, fits[-1].x if fits else np.zeros(terms.shape[0])))
    best = np.argmin([fitted.fun for fitted in fits])
    return (terms_transposed @ fits[best].x).reshape(-1, labels), _HALFWAY_PHOTOS[best]


def _terms(truth: np.ndarray, counts: np.ndarray) -> sparse.csr_array:
    """One row for each term, holding what it adds to the flattened weight matrix."""
    labels, rates = truth.shape[1], counts @ (truth == 1) / np.maximum(counts @ ~np.isnan(truth), 1)
    # The labels' first principal component. On Yelp it runs from lunch with children to a classy dinner.
    main_axis = np.linalg.svd(np.sqrt(counts)[:, None] * np.nan_to_num(truth - rates), full_matrices=False).Vh[0]
    shared = _SHARED_SCALE * np.array([np.eye(labels).ravel(), np.outer(main_axis, main_axis).ravel()])
    each = np.arange(labels)
    per_label = sparse.csr_array(
        (np.full(labels, _LABEL_SLOPE_SCALE), (each, each * (labels + 1))), (labels, labels**2)
    )
    # As evidence grows, the point of even odds moves from the base rate to halfway between yes and no.
    shift = 4 * _SHARED_SCALE * (rates - 0.5)
    blocks = []
    for scale in _INTERCEPT_SCALES:
        blocks += [sparse.vstack([sparse.csr_array(shared), per_label]), np.vstack([scale * np.eye(labels), shift])]
    return sparse.csr_array(sparse.block_diag(blocks))
