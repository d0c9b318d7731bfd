import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from yelp_ray.business.metrics import mean_f1
from yelp_ray.business.thresholds import fit_thresholds

# Few distinct scores, so that ties and both ends of the range are common.
LEVELS = [0.0, 0.2, 0.4, 0.5, 0.7, 1.0]
EVERY_THRESHOLD = [-0.1, *LEVELS]


@st.composite
def problems(draw, labels=st.integers(1, 4)):  # noqa: B008
    shape = draw(st.integers(1, 10)), draw(labels)
    scores = draw(arrays(float, shape, elements=st.sampled_from(LEVELS), fill=st.nothing()))
    return scores, draw(arrays(float, shape, elements=st.sampled_from([0, 1, 0, 1, np.nan]), fill=st.nothing()))


@given(problems())
def test_single_threshold_equals_brute_force(problem):
    scores, truth = problem
    best = max(mean_f1(scores > threshold, truth) for threshold in EVERY_THRESHOLD)
    assert mean_f1(scores > fit_thresholds(scores, truth, "single"), truth) == pytest.approx(best)


@given(problems())
def test_brute_force_cannot_improve_any_per_label_threshold(problem):
    scores, truth = problem
    thresholds = fit_thresholds(scores, truth, "per_label")
    found = mean_f1(scores > thresholds, truth)
    assert found >= mean_f1(scores > fit_thresholds(scores, truth, "single"), truth) - 1e-9
    for label in range(scores.shape[1]):
        tries = [np.where(np.arange(len(thresholds)) == label, other, thresholds) for other in EVERY_THRESHOLD]
        assert found == pytest.approx(max(mean_f1(scores > tried, truth) for tried in tries))


@given(problems(), st.sampled_from(["single", "per_label"]))
def test_row_order_does_not_matter(problem, method):
    scores, truth = problem
    assert fit_thresholds(scores[::-1], truth[::-1], method) == pytest.approx(fit_thresholds(scores, truth, method))


def test_bagged_thresholds_find_each_labels_boundary():
    scores = np.random.default_rng(0).random((3000, 3))
    boundaries = [0.2, 0.5, 0.9]
    assert fit_thresholds(scores, 1.0 * (scores > boundaries), "bagged") == pytest.approx(boundaries, abs=0.01)


def test_the_search_ends_when_scores_differ_in_their_last_bit():
    lower = np.nextafter(0.5, 1)
    scores = np.array([[0.9], [np.nextafter(lower, 1)], [lower], [0.1]])
    thresholds = fit_thresholds(scores, np.array([[1.0], [1], [0], [0]]), "per_label")
    assert 0.1 < thresholds[0] < 0.9
