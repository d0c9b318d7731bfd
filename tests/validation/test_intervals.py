import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from yelp_ray.business.metrics import f1_per_label, mean_f1
from yelp_ray.validation import intervals
from yelp_ray.validation.folds import NEW, NO_JUDGE, Folds, folds_to_fit
from yelp_ray.validation.novelty import Familiar
from yelp_ray.validation.quality import has_skill


def models(businesses, rng, *signals):
    """The truth, and the decisions of models whose errors are partly shared."""
    truth, shared = rng.random((businesses, 9)) < 0.5, rng.normal(size=(businesses, 9))
    noises = ((shared + rng.normal(size=shared.shape)) / 2**0.5 for _ in signals)
    return truth.astype(float), *(x * (truth - 0.5) + noise > -0.2 for x, noise in zip(signals, noises, strict=True))


@pytest.mark.parametrize("businesses", [15, 40, 2000])
def test_one_of_two_equal_models_seldom_wins(businesses):
    rng, winners = np.random.default_rng(0), []
    for _ in range(400):
        truth, first, second = models(businesses, rng, 1.4, 1.4)
        winners.append(intervals.paired_gap(first, second, truth, np.arange(businesses)).winner)
    assert winners.count(None) >= 0.93 * len(winners)


def test_a_gain_of_two_points_is_found_at_kaggles_size():
    rng = np.random.default_rng(0)
    truth, first, second = models(200_000, rng, 1.4, 1.535)
    assert mean_f1(second, truth) - mean_f1(first, truth) == pytest.approx(0.02, abs=0.001)
    trials = np.arange(100_000).reshape(-1, 2000)
    winners = [intervals.paired_gap(first[rows], second[rows], truth[rows], rows).winner for rows in trials]
    assert winners.count(1) >= 48 and 0 not in winners


def test_each_labels_intervals_cover_the_truth():
    truth, first, second = models(60_000, np.random.default_rng(0), 1.4, 1.6)
    f1, covered = f1_per_label(first, truth), []
    gain = f1_per_label(second, truth) - f1
    for rows in np.arange(len(truth)).reshape(-1, 300):
        own = intervals.label_figures(first[rows], truth[rows], rows)
        gaps = intervals.label_gaps(first[rows], second[rows], truth[rows], rows)
        ends = np.array([[one["f1_interval"] for one in own], [one["interval"] for one in gaps]])
        covered.append((ends[..., 0] < [f1, gain]) & (ends[..., 1] > [f1, gain]))
    assert np.mean(covered, axis=(0, 2)) == pytest.approx(0.95, abs=0.015)


def test_there_is_no_interval_from_three_businesses_or_three_chains():
    hits, among = (np.arange(60) < 45)[:, None], np.ones((60, 1), bool)
    wilson = binomtest(45, 60).proportion_ci(method="wilson")
    assert intervals.share_intervals(hits, among, np.arange(60)) == [pytest.approx(list(wilson), abs=1e-4)]
    assert intervals.share_intervals(hits, among, np.arange(60) % 3) == [None]
    assert intervals.f1_figures(np.array([0.2, 0.9, 1]), np.arange(3))["interval"] is None


def test_skill_must_be_shown():
    rng = np.random.default_rng(0)
    truth = (rng.random((400, 4)) < [0.5, 0.5, 0.04, 0.5]).astype(float)
    said = truth * [0, 1, 2, 9] + rng.normal(size=truth.shape)
    truth[5:, 3] = np.nan
    assert has_skill(said, truth, np.arange(400)).tolist() == [False, True, True, False]


def test_a_new_branch_is_judged_by_the_head_that_never_saw_its_chain():
    def pairs(*photos):
        rows = [(business, letter * 32) for business, letters in enumerate(photos) for letter in letters]
        return pd.DataFrame(rows, columns=["business", "photo"])

    folds = Folds.of(["a", "b", "c", "d"], np.array([0, 1, 0, 2]), pairs("a0", "b0", "c", "d"), heads=[None, None])
    ids, groups = ["a", "a2", "b", "c", "b and c", "d", "new", "new2"], np.array([0, 0, 1, 1, 1, 2, 3, 3])
    today = pairs("a1", "1", "b", "c", "bc", "d", "e0", "e")  # photo 0 is a placeholder
    assert folds.judges(ids, groups, today).tolist() == [0, 0, 1, 0, NO_JUDGE, NO_JUDGE, NEW, NEW]
    renamed = [name.upper() for name in "abde"]
    assert folds.judges(renamed, np.arange(4), pairs("a0", "b0", "d", "e0")).tolist() == [0, 1, NO_JUDGE, NEW]
    assert [folds_to_fit(np.arange(count) % 5) for count in (7, 10_000, 30_000, 150_000)] == [5, 5, 2, 1]


def test_only_photos_of_another_kind_have_drifted():
    rng = np.random.default_rng(0)

    def photos(kinds, count):
        rows = 4 * np.eye(32)[rng.choice(kinds, count)] + rng.normal(size=(count, 32)) / 2
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    familiar = Familiar.fit(photos(range(8), 1000), np.arange(1000))
    same, mixed = (familiar.figures(photos(kinds, 300)) for kinds in (range(8), range(12)))
    assert same["distance"] == pytest.approx(1, abs=0.1) and same["unfamiliar_share"] < 0.1 and not same["drifted"]
    assert mixed["drifted"] and not familiar.figures(photos([20], 3))["drifted"]
    assert Familiar.fit(photos([0], 30), np.arange(30)) is None
