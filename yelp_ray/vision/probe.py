"""Fitting the photo head on a frozen backbone, to convergence, from one pass over the photos."""

import torch
from torch import Tensor, nn

from yelp_ray.vision.training import masked_loss

# Strongest first, so that each fit starts near its answer.
PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
ITERATIONS = 40


def fit_probe(head: nn.Linear, embeddings: Tensor, truth: Tensor, dev_embeddings: Tensor, dev_truth: Tensor) -> None:
    """Set `head` to the L2-penalised logistic regression with the lowest dev loss."""
    centre, spread = embeddings.mean(dim=0), embeddings.var(dim=0).mean().sqrt().clamp(min=1e-6)
    features, dev_features = (embeddings - centre) / spread, (dev_embeddings - centre) / spread
    weight = torch.zeros_like(head.weight, requires_grad=True)
    bias = torch.zeros_like(head.bias, requires_grad=True)
    best_loss = float("inf")

    for penalty in PENALTIES:
        solver = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

        def objective(penalty: float = penalty) -> Tensor:
            weight.grad = bias.grad = None
            loss = masked_loss(features @ weight.T + bias, truth) + penalty * weight.square().sum()
            loss.backward()
            return loss.detach()

        solver.step(objective)
        with torch.no_grad():
            dev_loss = masked_loss(dev_features @ weight.T + bias, dev_truth).item()
            if dev_loss >= best_loss:
                return
            best_loss = dev_loss
            head.weight.copy_(weight / spread)
            head.bias.copy_(bias - head.weight @ centre)
