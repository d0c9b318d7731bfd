"""The linear probe: a logistic regression from one photo's embedding to its business's labels."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from yelp_ray.business.metrics import log_loss_per_row, logistic_losses

# Strongest first, so that each fit is a good warm start for the next.
PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
SOLVER_LIMITS = {"maxiter": 40, "ftol": 1e-5}


@dataclass
class Probe:
    weights: np.ndarray
    bias: np.ndarray

    def __call__(self, embeddings: np.ndarray) -> np.ndarray:
        return expit(embeddings @ self.weights + self.bias)


def fit_probe(embeddings: np.ndarray, truth: np.ndarray, dev_embeddings: np.ndarray, dev_truth: np.ndarray) -> Probe:
    """Lower the L2 penalty for as long as the dev loss falls."""
    from scipy.optimize import minimize  # slow to import, and not needed to predict
    from threadpoolctl import ThreadpoolController

    centre, spread = embeddings.mean(axis=0), max(float(np.sqrt(embeddings.var(axis=0).mean())), 1e-6)
    features = ((embeddings - centre) / spread).astype(np.float32)
    known, targets = ~np.isnan(truth), np.nan_to_num(truth).astype(np.float32)
    shape = features.shape[1] + 1, truth.shape[1]  # the last row is the bias

    def loss_and_gradient(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        parameters = flat.reshape(shape).astype(np.float32)
        weights, logits = parameters[:-1], features @ parameters[:-1] + parameters[-1]
        loss = (known * logistic_losses(logits, targets)).sum(dtype=float) / len(features)
        errors = known * (expit(logits) - targets) / len(features)
        gradient = np.vstack([(errors.T @ features).T + 2 * penalty * weights, errors.sum(axis=0)])
        return loss + penalty * np.square(weights).sum(dtype=float), gradient.ravel().astype(float)

    flat, fits, dev_losses = np.zeros(shape).ravel(), [], [np.inf]
    # SciPy's solver has a BLAS of its own, whose idle threads would spin on the cores that NumPy's products need.
    blas = ThreadpoolController().select(user_api="blas")
    for penalty in PENALTIES:
        with blas.limit(limits=1) as limited:
            on_all_cores = blas.wrap(limits=limited.get_original_num_threads())(loss_and_gradient)
            flat = minimize(on_all_cores, flat, (penalty,), "L-BFGS-B", jac=True, options=SOLVER_LIMITS).x
        weights = flat.reshape(shape)[:-1] / spread
        probe = Probe(weights, flat.reshape(shape)[-1] - centre @ weights)
        dev_losses.append(log_loss_per_row(probe(dev_embeddings), dev_truth).mean())
        if dev_losses[-1] >= dev_losses[-2]:
            break
        fits.append(probe)
    return fits[-1]
