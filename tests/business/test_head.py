import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from yelp_ray.business import ridge
from yelp_ray.business.cross_fit import HeadFit, HeadRows, bounded_sample
from yelp_ray.business.dev_metrics import is_proven_better
from yelp_ray.business.head import BusinessHead
from yelp_ray.business.metrics import best_constant_answer, log_loss_per_row
from yelp_ray.business.pooling import Pooled, reduce_bags, with_sub_bags
from yelp_ray.business.probe import fit_probe


def restaurants(businesses, photos_each, seed=0):
    """Each photo shows its business's labels faintly, under much noise."""
    rng = np.random.default_rng(seed)
    truth = 1.0 * (rng.random((businesses, 3)) < 0.4)
    business = np.repeat(np.arange(businesses), photos_each)
    embeddings = np.pad(truth, ((0, 0), (0, 13)))[business] + rng.normal(0, 1.5, (len(business), 16))
    return truth, pd.DataFrame({"business": business, "photo": np.arange(len(business)).astype(str)}), embeddings


def fitted(truth, pairs, embeddings, fit=None, dev=None):
    fit = np.ones(len(truth), bool) if fit is None else fit
    bags = with_sub_bags(pairs, fit)
    pooled = reduce_bags(bags["bag"].to_numpy(), bags["photo"].astype(int).to_numpy(), embeddings, "mean")
    return HeadFit(
        "embedding", "bagged", pooled, truth, HeadRows(fit, fit, fit if dev is None else dev, np.arange(len(truth)))
    )


@pytest.mark.parametrize("width", [30, 6])
@pytest.mark.parametrize("unknown_share", [0, 0.2, 0.6])
def test_left_out_scores_equal_refitting_without_the_group(monkeypatch, width, unknown_share):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([0.7]))
    rng = np.random.default_rng(0)
    embeddings, truth, photos = rng.normal(size=(20, width)), 1.0 * (rng.random((20, 3)) < 0.5), rng.integers(1, 9, 20)
    truth[rng.random(truth.shape) < unknown_share] = np.nan
    groups = np.array([0, 0, 0, 1, 1, *range(2, 17)])
    bags, bag_groups = rng.normal(size=(6, width)), np.array([0, 0, 1, 7, 16, 16])
    fit = ridge.fit_ridge(embeddings, truth, photos, groups, np.ones(20, bool), bags, bag_groups)

    for label, answers in enumerate(truth.T):
        known, weights = ~np.isnan(answers), photos / (photos + 1)
        centred = embeddings[known] - np.average(embeddings[known], 0, weights[known])
        penalty = 0.7 * (weights[known] @ centred**2).sum() / min(known.sum(), width)
        for bag, group, scores in zip(bags, bag_groups, fit.left_out_scores, strict=True):
            rest = known & (groups != group)
            refit = Ridge(penalty).fit(embeddings[rest], (answers - np.nanmean(answers))[rest], weights[rest])
            rate_shift = np.average(answers[rest], 0, weights[rest]) - np.average(answers[known], 0, weights[known])
            assert scores[label] == pytest.approx(refit.predict(bag[None])[0] - rate_shift)


def test_a_label_learns_only_from_the_businesses_for_which_it_is_known():
    rng = np.random.default_rng(0)
    embeddings, truth, photos = rng.normal(size=(30, 5)), 1.0 * (rng.random((30, 2)) < 0.5), np.ones(30)
    known = np.arange(30) % 3 > 0
    truth[~known, 1] = np.nan

    def fit(rows, labels):
        x = embeddings[rows]
        each = np.arange(len(x))
        return ridge.fit_ridge(x, truth[rows][:, labels], photos[rows], each, photos[rows] > 0, x, each)

    both, alone = fit(slice(None), [0, 1]), fit(known, [1])
    assert both.projection[:, 1] == pytest.approx(alone.projection[:, 0])
    assert both.left_out_scores[known, 1] == pytest.approx(alone.left_out_scores[:, 0])
    assert both.projection[:, 0] == pytest.approx(fit(slice(None), [0]).projection[:, 0])


def test_validation_is_bounded_but_keeps_a_label_that_is_seldom_known():
    truth = np.full((40_000, 2), [1, np.nan])
    truth[::400, 1], groups = 0, np.arange(40_000) // 2
    chosen = bounded_sample(np.ones(40_000, bool), truth, groups)
    assert 5_000 <= chosen.sum() < 5_300 and chosen[::400].all() and (chosen[::2] == chosen[1::2]).all()


def test_cross_validation_finds_no_skill_in_noise():
    truth, pairs, embeddings = restaurants(300, 2)
    noise = np.random.default_rng(1).normal(size=(len(embeddings), 400))
    probabilities, _ = fitted(truth, pairs, noise).cross_validate()
    assert log_loss_per_row(probabilities, truth).mean() > 0.98 * log_loss_per_row(truth.mean(0), truth).mean()


def test_the_probe_learns_whatever_the_scale_of_the_embeddings():
    features = np.random.default_rng(0).normal(size=(600, 8))
    truth, embeddings = 1.0 * (features[:, :2] > 0), 50 + 0.01 * features
    probe = fit_probe(embeddings[:400], truth[:400], embeddings[400:], truth[400:])
    assert ((probe(embeddings) > 0.5) == truth).mean() > 0.95


@pytest.mark.parametrize("labels", [1, 2])
def test_few_labels(labels):
    truth, pairs, embeddings = restaurants(200, 20)
    truth = truth[:, :labels]
    head = fitted(truth, pairs, embeddings).head
    decisions = [head.predict_one(head.evidence(photos))[1] for photos in np.split(embeddings, 200)]
    assert (decisions == truth).mean() > 0.85


@pytest.mark.parametrize("photos", [1, 4, 1000])
def test_probabilities_are_calibrated_for_photo_counts_that_training_lacked(photos):
    head = fitted(*restaurants(400, 40)).head

    count = 60 if photos == 1000 else 3000
    truth, pairs, embeddings = restaurants(count, photos, seed=1)
    evidence = reduce_bags(pairs["business"].to_numpy(), np.arange(len(pairs)), head.evidence(embeddings), "mean")
    probabilities, _ = head.predict(evidence, count)
    confidence = np.maximum(probabilities, 1 - probabilities).mean()
    assert confidence == pytest.approx(((probabilities > 0.5) == truth).mean(), abs=0.05)


def test_businesses_outside_the_fit_set_change_nothing():
    truth, pairs, embeddings = restaurants(80, 3)
    fit = np.arange(80) % 4 > 0
    flipped = np.where(fit[:, None], truth, 1 - truth)
    heads = [fitted(answers, pairs, embeddings, fit).head.to_arrays() for answers in (truth, flipped)]
    assert all((heads[0][name] == heads[1][name]).all() for name in heads[0])


def test_a_business_without_photos_gets_the_constant_answer():
    truth, pairs, embeddings = restaurants(80, 3)
    head = BusinessHead.from_arrays("embedding", fitted(truth, pairs, embeddings).head.to_arrays())
    probabilities, decisions = head.predict(Pooled(np.array([1]), np.array([5]), np.full((1, 3), -9.0)), 2)
    assert decisions.tolist() == [best_constant_answer(truth).tolist(), [False] * 3]
    assert probabilities[0] == pytest.approx(truth.mean(0))


def test_sub_bags_are_smaller_samples_of_their_own_business():
    pairs = pd.DataFrame({"business": [0] + [1] * 5, "photo": list("abcdef")})
    bags = with_sub_bags(pairs, np.ones(2, bool)).groupby("bag")["photo"].agg(set)
    assert bags.map(len).to_dict() == {0: 1, 1: 5, 3: 1, 5: 2, 7: 4}
    assert all(bags[bag] <= bags[1] for bag in (3, 5, 7))
    assert bags.equals(with_sub_bags(pairs[::-1], np.ones(2, bool)).groupby("bag")["photo"].agg(set))


def test_only_a_steady_gain_is_proof():
    rng = np.random.default_rng(0)
    losses, noise = rng.random(50), rng.normal(size=50)
    assert is_proven_better(losses - 0.05 + 0.01 * noise, losses, np.arange(50))
    assert not is_proven_better(losses - 0.05 + noise - noise.mean(), losses, np.arange(50))
