import numpy as np
import pytest

from yelp_ray.business.cross_fit import HeadFit, HeadRows
from yelp_ray.business.pooling import Pooled
from yelp_ray.business.prior import Sentences, make_prior

WIDTH, BUSINESSES = 16, 1000


def accuracy(seed, labelled, sentence_axis):
    """The label follows axis 0."""
    embeddings, rows = np.random.default_rng(seed).normal(size=(BUSINESSES, WIDTH)), np.arange(BUSINESSES)
    truth, pooled = (embeddings[:, :1] > 0.5).astype(float), Pooled(rows, np.ones(BUSINESSES, int), embeddings)
    sentences = Sentences(0, np.eye(WIDTH)[[sentence_axis]], np.zeros((1, WIDTH)), is_thing=False, rate=0.3)
    known = rows < labelled
    prior = make_prior([sentences], 1, pooled, embeddings, rows)
    head = HeadFit("embedding", "bagged", pooled, truth, HeadRows(known, known, rows < 0, rows), prior).head
    _, decisions = head.predict(Pooled(rows, pooled.counts, head.evidence(embeddings)), BUSINESSES)
    return (decisions == truth)[~known].mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_good_sentence_serves_at_once_and_answers_overrule_a_bad_one(seed):
    # Always saying no has an accuracy of 0.69.
    assert min(accuracy(seed, labelled, sentence_axis=0) for labelled in (0, 1, 5, 30)) > 0.75
    assert accuracy(seed, 0, sentence_axis=1) < 0.72 < 0.9 < accuracy(seed, 400, sentence_axis=1)
