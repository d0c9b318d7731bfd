"""Each label's out-of-fold AUC under several ways to pool a business's photos.

    python benchmarks/pooling.py STORE [--model ID]

STORE has a frozen model with a text tower, such as `learning_curve.py` leaves. The head is the product's. Only the
pooling of its scores for each photo differs. A photo's kind is the nearest of five sentences.
"""

import argparse
from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.metrics import roc_auc_score

from yelp_ray.business.pooling import reduce_bags
from yelp_ray.business.ridge import fit_ridge
from yelp_ray.store.scores import read_scores
from yelp_ray.store.store import Store
from yelp_ray.text.towers import embed_sentences
from yelp_ray.train.data import TrainingData

KINDS = {
    "food": "a photo of food",
    "inside": "a photo of the inside of a restaurant",
    "outside": "a photo of the outside of a restaurant",
    "drink": "a photo of a drink",
    "menu": "a photo of a menu",
}
KIND_WEIGHT, CLIP_LOGIT_SCALE, RESAMPLES = 3, 100, 500

Pool = Callable[[np.ndarray, np.ndarray], np.ndarray]


def favouring(kind: int) -> Pool:
    return lambda scores, kinds: np.average(scores, axis=0, weights=1 + (KIND_WEIGHT - 1) * kinds[:, kind])


POOLS: dict[str, Pool] = {
    "mean": lambda scores, _: scores.mean(axis=0),
    "top 3": lambda scores, _: np.sort(scores, axis=0)[-3:].mean(axis=0),
    "log-mean-exp": lambda scores, _: logsumexp(scores, axis=0) - np.log(len(scores)),
    **{f"more {kind}": favouring(number) for number, kind in enumerate(list(KINDS)[:3])},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--model")
    arguments = parser.parse_args()

    store = Store.open(arguments.store)
    model, data = store.model(arguments.model), TrainingData.of(store.catalog())
    photos = read_scores(store.scores(model.network.id), data.pairs["photo"], "embedding")
    sentences = embed_sentences(store.root, model.card["recipe"]["backbone"][0], list(KINDS.values()))
    kinds = softmax(CLIP_LOGIT_SCALE * photos @ sentences.T, axis=1)
    owners, truth = data.pairs["business"].to_numpy(), data.truth.to_numpy(float)
    means, every = reduce_bags(owners, np.arange(len(owners)), photos, "mean"), np.ones(len(truth), bool)
    scores = fit_ridge(
        means.values, truth, means.counts, data.groups, every, photos, data.groups[owners]
    ).left_out_scores
    scores /= scores.std(axis=0)
    pooled = [
        np.array([pool(scores[owners == one], kinds[owners == one]) for one in means.bags]) for pool in POOLS.values()
    ]

    print(f"| label | answers | {' | '.join(POOLS)} | best minus mean |\n" + "|---" * (len(POOLS) + 3) + "|")
    for column, label in enumerate(data.labels):
        known = np.flatnonzero(~np.isnan(truth[:, column]))
        aucs = [roc_auc_score(truth[known, column], one[known, column]) for one in pooled]
        pair = np.array([pooled[0][:, column], pooled[1 + np.argmax(aucs[1:])][:, column]])
        gaps = [
            np.diff([roc_auc_score(truth[rows, column], one[rows]) for one in pair])
            for rows in np.random.default_rng(0).choice(known, (RESAMPLES, len(known)))
        ]
        interval = "{:+.3f} to {:+.3f}".format(*np.nanquantile(gaps, [0.025, 0.975]))
        print(f"| {label} | {len(known)} | {' | '.join(f'{auc:.3f}' for auc in aucs)} | {interval} |")


if __name__ == "__main__":
    main()
