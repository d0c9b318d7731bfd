import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from yelp_ray.business import ridge
from yelp_ray.business.dev_figures import is_proven_better
from yelp_ray.business.head import BusinessHead, fit_head
from yelp_ray.business.metrics import best_constant_answer
from yelp_ray.business.pooling import Pooled, reduce_bags, with_sub_bags


def restaurants(businesses, photos_each, seed=0):
    """Each photo shows its business's labels faintly, under much noise."""
    rng = np.random.default_rng(seed)
    truth = 1.0 * (rng.random((businesses, 3)) < 0.4)
    business = np.repeat(np.arange(businesses), photos_each)
    embeddings = np.pad(truth, ((0, 0), (0, 13)))[business] + rng.normal(0, 1.5, (len(business), 16))
    return truth, pd.DataFrame({"business": business, "photo": np.arange(len(business)).astype(str)}), embeddings


def pooled_bags(pairs, embeddings, businesses):
    bags = with_sub_bags(pairs, businesses)
    return reduce_bags(bags["bag"].to_numpy(), bags["photo"].astype(int).to_numpy(), embeddings, "mean")


def test_left_out_scores_equal_refitting_without_the_business(monkeypatch):
    monkeypatch.setattr(ridge, "PENALTIES", np.array([0.7]))
    rng = np.random.default_rng(0)
    embeddings, truth, photos = rng.normal(size=(20, 30)), 1.0 * (rng.random((20, 3)) < 0.5), rng.integers(1, 9, 20)
    bags, owners = rng.normal(size=(6, 30)), np.array([0, 0, 3, 7, 19, 19])
    fit = ridge.fit_ridge(embeddings, truth, photos, np.ones(20, bool), bags, owners)

    weights = photos / (photos + 1)
    scatter = (weights @ (embeddings - np.average(embeddings, 0, weights)) ** 2).sum()
    for bag, owner, score in zip(bags, owners, fit.left_out_scores, strict=True):
        rest = np.arange(20) != owner
        refit = Ridge(0.7 * scatter / 20).fit(embeddings[rest], (truth - truth.mean(0))[rest], weights[rest])
        assert score == pytest.approx(refit.predict(bag[None])[0])


def test_a_label_learns_only_from_the_businesses_for_which_it_is_known():
    rng = np.random.default_rng(0)
    embeddings, truth, photos = rng.normal(size=(30, 5)), 1.0 * (rng.random((30, 2)) < 0.5), np.ones(30)
    known = np.arange(30) % 3 > 0
    truth[~known, 1] = np.nan

    def fit(rows, labels):
        x = embeddings[rows]
        return ridge.fit_ridge(x, truth[rows][:, labels], photos[rows], photos[rows] > 0, x, np.arange(len(x)))

    both, alone = fit(slice(None), [0, 1]), fit(known, [1])
    assert both.projection[:, 1] == pytest.approx(alone.projection[:, 0])
    assert both.left_out_scores[known, 1] == pytest.approx(alone.left_out_scores[:, 0])
    assert both.projection[:, 0] == pytest.approx(fit(slice(None), [0]).projection[:, 0])


@pytest.mark.parametrize("labels", [1, 2])
def test_few_labels(labels):
    truth, pairs, embeddings = restaurants(200, 20)
    truth, everyone = truth[:, :labels], np.ones(200, bool)
    head = fit_head("embedding", "bagged", pooled_bags(pairs, embeddings, 200), truth, everyone, everyone)
    decisions = [head.predict_one(head.evidence(photos))[1] for photos in np.split(embeddings, 200)]
    assert (decisions == truth).mean() > 0.85


@pytest.mark.parametrize("photos", [1, 4, 1000])
def test_probabilities_are_calibrated_for_photo_counts_that_training_lacked(photos):
    truth, pairs, embeddings = restaurants(400, 40)
    everyone = np.ones(400, bool)
    head = fit_head("embedding", "bagged", pooled_bags(pairs, embeddings, 400), truth, everyone, everyone)

    count = 60 if photos == 1000 else 3000
    truth, pairs, embeddings = restaurants(count, photos, seed=1)
    evidence = reduce_bags(pairs["business"].to_numpy(), np.arange(len(pairs)), head.evidence(embeddings), "mean")
    probabilities, _ = head.predict(evidence, count)
    confidence = np.maximum(probabilities, 1 - probabilities).mean()
    assert confidence == pytest.approx(((probabilities > 0.5) == truth).mean(), abs=0.05)


def test_businesses_outside_the_learners_change_nothing():
    truth, pairs, embeddings = restaurants(80, 3)
    pooled, learners = pooled_bags(pairs, embeddings, 80), np.arange(80) % 4 > 0
    flipped = np.where(learners[:, None], truth, 1 - truth)
    heads = [fit_head("embedding", "bagged", pooled, t, learners, learners).to_arrays() for t in (truth, flipped)]
    assert all((heads[0][name] == heads[1][name]).all() for name in heads[0])


def test_a_business_without_photos_gets_the_constant_answer():
    truth, pairs, embeddings = restaurants(80, 3)
    everyone = np.ones(80, bool)
    fitted = fit_head("embedding", "bagged", pooled_bags(pairs, embeddings, 80), truth, everyone, everyone)
    head = BusinessHead.from_arrays("embedding", fitted.to_arrays())
    probabilities, decisions = head.predict(Pooled(np.array([1]), np.array([5]), np.full((1, 3), -9.0)), 2)
    assert decisions.tolist() == [best_constant_answer(truth).tolist(), [False] * 3]
    assert probabilities[0] == pytest.approx(truth.mean(0))


def test_sub_bags_are_smaller_samples_of_their_own_business():
    pairs = pd.DataFrame({"business": [0] + [1] * 5, "photo": list("abcdef")})
    bags = with_sub_bags(pairs, 2).groupby("bag")["photo"].agg(set)
    assert bags.map(len).to_dict() == {0: 1, 1: 5, 3: 1, 5: 2, 7: 4}
    assert all(bags[bag] <= bags[1] for bag in (3, 5, 7))
    assert bags.equals(with_sub_bags(pairs[::-1], 2).groupby("bag")["photo"].agg(set))


def test_only_a_steady_gain_is_proof():
    rng = np.random.default_rng(0)
    losses, noise = rng.random(50), rng.normal(size=50)
    assert is_proven_better(losses - 0.05 + 0.01 * noise, losses)
    assert not is_proven_better(losses - 0.05 + noise - noise.mean(), losses)
