import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

from yelp_ray.validation.promise import CONFIDENCE, fit_cuts, is_broken

TRIALS = 400
# From the probability that a model gives to the true one.
WORLDS = {
    "calibrated": lambda said: said,
    "overconfident": lambda said: expit(0.6 * logit(said)),
    "no skill, just under the target": lambda said: np.full_like(said, 0.89),
    "worst where it is surest": lambda said: np.where(said > 0.97, 0.6, said),
}


def draw(world, shape, rng):
    said = expit(rng.normal(0, 2.5, shape))
    return said, WORLDS[world](said)


@pytest.mark.parametrize("businesses", [100, 1000])
@pytest.mark.parametrize("world", WORLDS)
def test_the_bound_holds_at_its_confidence(world, businesses):
    """Each column is a trial of its own, and the cuts are judged on the true probabilities of 20,000 new businesses."""
    rng = np.random.default_rng(0)
    said, chance = draw(world, (businesses, TRIALS), rng)
    truth = (rng.random(said.shape) < chance).astype(float)
    yes_above, no_below = fit_cuts(said, truth, np.arange(businesses), np.full(TRIALS, 0.9))

    said, chance = draw(world, 20_000, rng)
    broken_yes = [(said > cut).any() and chance[said > cut].mean() < 0.9 for cut in yes_above]
    broken_no = [(said < cut).any() and 1 - chance[said < cut].mean() < 0.9 for cut in no_below]
    assert max(np.mean(broken_yes), np.mean(broken_no)) <= 1 - CONFIDENCE
    if (world, businesses) == ("calibrated", 1000):  # and not by saying nothing
        assert np.mean([(said > cut).mean() for cut in yes_above]) > 0.2


def test_the_branches_of_a_chain_prove_no_more_than_one():
    said, truth = np.linspace(0.9, 0.99, 200)[:, None], np.ones((200, 1))
    assert fit_cuts(said, truth, np.arange(200), np.array([0.9]))[0] == 0.5
    assert fit_cuts(said, truth, np.arange(200) % 5, np.array([0.9]))[0] == 1


@given(st.integers(0, 1000), st.integers(0, 80), st.sampled_from([0.55, 0.8]))
def test_yes_and_no_never_overlap_and_keep_the_target_on_their_own_data(seed, businesses, target):
    rng = np.random.default_rng(seed)
    said = rng.random((businesses, 2)).round(1)  # with ties, zeros and ones
    truth = np.where(rng.random(said.shape) < 0.2, np.nan, rng.random(said.shape) < said)
    (yes, unpromised), (no, _) = fit_cuts(said, truth, np.arange(businesses), np.array([target, np.nan]))
    assert no <= 0.5 <= yes and np.isnan(unpromised)
    known = ~np.isnan(truth[:, 0])
    for side, rows in ((1, said[:, 0] > yes), (0, said[:, 0] < no)):
        assert (truth[rows & known, 0] == side).sum() >= target * (rows & known).sum()


def test_one_broken_side_shows_and_a_barely_kept_promise_seldom_does():
    rng, groups, targets = np.random.default_rng(0), np.arange(600), np.array([0.9] * 8 + [np.nan])
    answers = np.tile((groups < 60)[:, None], 9).astype(float)

    def broken(chance_of_error):
        return is_broken(answers, abs(answers - (rng.random(answers.shape) < chance_of_error)), groups, targets)

    assert np.mean([broken(0.1).any() for _ in range(2000)]) <= 1 - CONFIDENCE
    only_yeses = answers * np.isin(np.arange(9), (2, 8)) * 0.4  # 96% of that label's decisions are still right
    assert np.flatnonzero(broken(only_yeses)).tolist() == [2]
