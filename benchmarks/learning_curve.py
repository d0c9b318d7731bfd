"""F1 and AUC against the number of labelled businesses, with `--describe yelp`, without it, and for a plain script.

    python benchmarks/learning_curve.py DATA --store STORE [--recipe accurate]

Each of five folds is predicted by heads that were fitted on a draw of the other four. The plain script averages a
business's embeddings, and gives them to scikit-learn's logistic regression. Needs the extra `peers`.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import yelp_ray
from yelp_ray.business.cross_fit import HeadFit, HeadRows
from yelp_ray.business.metrics import bootstrap_interval, f1_per_business
from yelp_ray.business.pooling import Pooled, reduce_bags, with_sub_bags
from yelp_ray.business.prior import Prior
from yelp_ray.common.hashing import uniform
from yelp_ray.recipes import load_recipe
from yelp_ray.store.scores import read_scores
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.described import prior_from

SIZES, FOLDS, DRAWS, RESAMPLES = (0, 12, 30, 100, None), 5, 4, 300
PLAIN_C = 0.003  # a strong penalty, as the features far outnumber the businesses

Answers = tuple[np.ndarray, np.ndarray]


def head_answers(data: TrainingData, bags: Pooled, labelled: np.ndarray, prior: Prior | None) -> Answers:
    truth, count = data.truth.to_numpy(float), len(data.truth)
    rows = HeadRows(labelled, labelled, np.zeros_like(labelled), data.groups)
    head = HeadFit("embedding", "bagged", bags, truth, rows, prior).head
    return head.predict(Pooled(bags.bags[:count], bags.counts[:count], head.evidence(bags.values[:count])), count)


def plain_answers(data: TrainingData, bags: Pooled, labelled: np.ndarray) -> Answers:
    features = StandardScaler().fit_transform(bags.values[: len(labelled)])
    columns = []
    for truth in data.truth.to_numpy().T:
        rows = labelled & ~np.isnan(truth)
        if len(set(truth[rows])) < 2:
            columns.append(np.full(len(truth), truth[rows].mean() if rows.any() else 0))
        else:
            columns.append(LogisticRegression(C=PLAIN_C).fit(features[rows], truth[rows]).predict_proba(features)[:, 1])
    return np.column_stack(columns), np.column_stack(columns) > 0.5


def mean_auc(probabilities: np.ndarray, truth: np.ndarray, folds: np.ndarray) -> float:
    """Over draws, folds and labels. Each fold has its own head, so ranks are compared within a fold."""
    areas = []
    for fold in range(FOLDS):
        answers = truth[folds == fold]
        ranks = rankdata(np.where(np.isnan(answers), np.inf, probabilities[:, folds == fold]), axis=1)
        yes, no = (answers == 1).sum(0), (answers == 0).sum(0)
        with np.errstate(invalid="ignore"):
            areas.append(((ranks * (answers == 1)).sum(1) - yes * (yes + 1) / 2) / (yes * no))
    return float(np.nanmean(areas))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--store", required=True, help="a store for this comparison alone")
    parser.add_argument("--recipe", default="default")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", RuntimeWarning)

    summary = yelp_ray.run(
        arguments.data, arguments.store, recipe=arguments.recipe, describe="yelp", settings={"epochs": 0}
    )
    store = Store.open(arguments.store)
    data = TrainingData.of(store.catalog(), store.card().descriptions)
    scores, truth = store.scores(store.model(summary.model).network.id), data.truth.to_numpy(float)
    prior = prior_from(store.root, data, load_recipe(arguments.recipe), scores)
    members = with_sub_bags(data.pairs, np.ones(len(truth), bool))
    embeddings = read_scores(scores, members["photo"], "embedding")
    bags = reduce_bags(members["bag"].to_numpy(), np.arange(len(members)), embeddings, "mean")
    folds = (uniform(data.anchors, "holdout") * FOLDS).astype(int)
    resamples = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    methods = {
        "with sentences": lambda labelled: head_answers(data, bags, labelled, prior),
        "without": lambda labelled: head_answers(data, bags, labelled, None),
        "plain script": lambda labelled: plain_answers(data, bags, labelled),
    }

    print("| labelled | method | F1 | AUC | F1 minus that with sentences | AUC minus that with sentences |")
    print("|---" * 6 + "|")
    for size in SIZES:
        first = None
        for name, method in list(methods.items())[: 1 if size == 0 else None]:
            probabilities, decisions = np.empty((2, DRAWS if size else 1, *truth.shape))
            for draw, fold in np.ndindex(len(probabilities), FOLDS):
                drawn = np.random.default_rng([draw, fold]).permutation(np.flatnonzero(folds != fold))[:size]
                answers = method(np.isin(np.arange(len(truth)), drawn))
                probabilities[draw, folds == fold], decisions[draw, folds == fold] = (x[folds == fold] for x in answers)
            f1 = np.mean([f1_per_business(one, truth) for one in decisions], axis=0)
            aucs = np.array([mean_auc(probabilities[:, rows], truth[rows], folds[rows]) for rows in resamples])
            first = first or (f1, aucs)
            gaps = bootstrap_interval(f1 - first[0], data.groups), np.quantile(aucs - first[1], [0.025, 0.975])
            cells = ["" if first[0] is f1 else "{:+.3f} to {:+.3f}".format(*gap) for gap in gaps]
            figures = f"{f1.mean():.3f} | {mean_auc(probabilities, truth, folds):.3f}"
            print(f"| {'all' if size is None else size} | {name} | {figures} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
