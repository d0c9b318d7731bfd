"""F1 and AUC against the number of labelled businesses, with `--describe yelp`, without it, and for a plain script.

    python benchmarks/learning_curve.py DATA --store STORE [--recipe accurate]

Each of five folds is predicted by heads that were fitted on a draw of the other four. The plain script averages a
business's embeddings, and gives them to scikit-learn's logistic regression. Needs the extra `peers`.
"""

import argparse
import warnings

import numpy as np
from heads import Answers, Sample
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from yelp_ray.business.metrics import bootstrap_interval, f1_per_business
from yelp_ray.business.pooling import Pooled
from yelp_ray.recipes import load_recipe
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.described import prior_from

SIZES, FOLDS, DRAWS, RESAMPLES = (0, 12, 30, 100, None), 5, 4, 300
PLAIN_C = 0.003  # a strong penalty, as the features far outnumber the businesses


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

    sample = Sample.embedded(arguments.data, arguments.store, arguments.recipe, describe="yelp")
    data, bags, truth, folds = sample.data, sample.bags, sample.truth, sample.folds("holdout")
    prior = prior_from(Store.open(arguments.store).root, data, load_recipe(arguments.recipe), sample.scores)
    resamples = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    methods = {
        "with sentences": lambda labelled: sample.predict(sample.fit(labelled, prior)),
        "without": lambda labelled: sample.predict(sample.fit(labelled)),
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
