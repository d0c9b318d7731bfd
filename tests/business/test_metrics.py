from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as sklearn

from yelp_ray.business import metrics
from yelp_ray.business.split import split_businesses
from yelp_ray.common.defaults import YELP_LABELS
from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.store.location import Location

pairs_of_matrices = st.tuples(st.just(2), st.integers(1, 12), st.integers(2, 5)).flatmap(lambda s: arrays(bool, s))


@given(pairs_of_matrices)
def test_metrics_equal_scikit_learns(matrices):
    decisions, truth = matrices
    expected = sklearn.f1_score(truth, decisions, average="samples", zero_division=1)
    assert metrics.mean_f1(decisions, truth.astype(float)) == pytest.approx(expected)

    ours = metrics.label_figures(decisions, truth.astype(float))
    precision, recall, f1, support = sklearn.precision_recall_fscore_support(truth, decisions, zero_division=np.nan)
    for name, values in {"precision": precision, "recall": recall, "f1": f1, "support": support}.items():
        np.testing.assert_allclose(np.array([label[name] for label in ours], float), values)


def test_an_unknown_label_is_neither_right_nor_wrong():
    truth = np.array([[1, np.nan, 0]])
    assert metrics.mean_f1(np.array([[1, 1, 0]]), truth) == metrics.mean_f1(np.array([[1, 0, 0]]), truth) == 1


@given(pairs_of_matrices)
def test_best_constant_answer_equals_brute_force(matrices):
    truth = matrices[0].astype(float)
    best = max(metrics.mean_f1(np.array(answer), truth) for answer in product([0, 1], repeat=truth.shape[1]))
    assert metrics.mean_f1(metrics.best_constant_answer(truth), truth) == pytest.approx(best)


def test_baselines_on_the_real_training_labels(real_data):
    truth = read_labels(Location.parse(real_data / "kaggle-tables/train.csv"), YELP_LABELS).to_numpy()
    constant = metrics.best_constant_answer(truth)
    assert len(truth) == 2000
    assert round(metrics.mean_f1(metrics.majority_answer(truth), truth), 4) == 0.6089
    assert round(metrics.mean_f1(constant, truth), 4) == 0.6444
    assert np.flatnonzero(constant).tolist() == [0, 1, 2, 3, 5, 6, 8]
    assert metrics.mean_f1(metrics.random_answers(truth, 2000), truth) == pytest.approx(0.485, abs=0.02)


def test_bootstrap_interval_is_about_two_standard_errors():
    values = np.random.default_rng(0).random(400)
    margin = 1.96 * values.std() / 20
    assert metrics.bootstrap_interval(values) == pytest.approx(
        [values.mean() - margin, values.mean() + margin], abs=0.004
    )


def test_folds_partition_the_businesses_and_stay_put_as_data_grows():
    ids = [f"b{n}" for n in range(600)]
    folds = [split_businesses(ids, 0.15, 0.2, fold) for fold in range(5)]
    assert (sum(fold.holdout.astype(int) for fold in folds) == 1).all()
    assert all((fold.train.astype(int) + fold.dev + fold.holdout == 1).all() for fold in folds)

    fewer = split_businesses(ids[199::-1], 0.15, 0.2)
    assert (fewer.dev[::-1] == folds[0].dev[:200]).all()
    assert (fewer.holdout[::-1] == folds[0].holdout[:200]).all()


def test_too_few_businesses_are_refused():
    with pytest.raises(InputError, match="3 businesses have labels"):
        split_businesses(["a", "b", "c"], 0.15, 0.1).checked()
