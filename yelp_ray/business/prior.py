"""What sentences say about each label before any answer does.

They act in two ways. The ridge regression shrinks towards their direction, and not towards zero. And the calibration
and the thresholds also see made-up answers, drawn from the sentences' own probabilities, which together weigh as much
as a few businesses. So real answers take over gradually, label by label.
"""

from dataclasses import dataclass

import numpy as np

from yelp_ray.business.pooling import Pooled

MADE_UP_ROWS = 1_500
MADE_UP_WEIGHT = 20  # in businesses
# Log-odds for each standard deviation along a direction. A contrast between two kinds of place has an AUC near 0.8,
# and a thing that a photo either shows or does not is told apart far better.
CONTRAST_SLOPE, THING_SLOPE = 1.3, 3.0
# The ridge's scores are on the scale of probabilities.
SCORE_PER_LOG_ODDS = 0.115
RATE_BOUNDS = 0.01, 0.95


@dataclass
class Sentences:
    """One label's, as embeddings."""

    label: int
    pro: np.ndarray
    contra: np.ndarray
    is_thing: bool
    """Whether `contra` is only the usual subjects of photos, because nothing was said against the label."""
    rate: float | None


@dataclass
class MadeUp:
    """Rows that join the real businesses in fitting the calibration and the thresholds."""

    scores: np.ndarray
    photos: np.ndarray
    answers: np.ndarray
    weights: np.ndarray


@dataclass
class Prior:
    """Arrays have a column for every label. Those without sentences have zeros, and no rate or answers."""

    projection: np.ndarray
    offset: np.ndarray
    rates: np.ndarray
    embeddings: np.ndarray
    """Of the businesses that have made-up answers."""
    photos: np.ndarray
    answers: np.ndarray

    @property
    def is_described(self) -> np.ndarray:
        return ~np.isnan(self.rates)

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        return embeddings @ self.projection + self.offset

    def blended_rates(self, truth: np.ndarray) -> np.ndarray:
        return (np.nansum(truth, axis=0) + MADE_UP_WEIGHT * self.rates) / ((~np.isnan(truth)).sum(0) + MADE_UP_WEIGHT)

    def made_up(self, learnt_scores: np.ndarray) -> MadeUp:
        """The answers follow the sentences' scores, so only labels without sentences take the head's."""
        scores = np.where(self.is_described, self.scores(self.embeddings), learnt_scores)
        return MadeUp(scores, self.photos, self.answers, np.full(len(scores), MADE_UP_WEIGHT / len(scores)))


def make_prior(
    described: list[Sentences], labels: int, reference: Pooled, photos: np.ndarray, owners: np.ndarray
) -> Prior:
    """`reference` is a sample of businesses, pooled from the embeddings in `photos`, whose bags are `owners`.

    It fixes each direction's centre and spread, which the model then keeps whatever businesses it meets.
    """
    rng = np.random.default_rng(0)
    rows = np.resize(rng.permutation(len(reference.bags)), MADE_UP_ROWS)
    prior = Prior(
        np.zeros((photos.shape[1], labels)),
        np.zeros(labels),
        np.full(labels, np.nan),
        reference.values[rows],
        reference.counts[rows],
        np.full((len(rows), labels), np.nan),
    )
    for one in described:
        direction = one.pro.mean(axis=0) - one.contra.mean(axis=0)
        scores = reference.values @ direction
        scale = (THING_SLOPE if one.is_thing else CONTRAST_SLOPE) / max(scores.std(), 1e-3)
        log_odds = scale * (scores[rows] - scores.mean())
        prior.projection[:, one.label] = SCORE_PER_LOG_ODDS * scale * direction
        prior.offset[one.label] = -SCORE_PER_LOG_ODDS * scale * scores.mean()
        prior.rates[one.label] = rate = one.rate or _estimated_rate(one, photos, owners)
        # Logistic noise makes these draws from a logistic model, and the quantile gives them exactly that rate.
        noisy = log_odds + np.random.default_rng(one.label).logistic(size=len(rows))
        prior.answers[:, one.label] = noisy > np.quantile(noisy, 1 - rate)
    return prior


def _estimated_rate(one: Sentences, photos: np.ndarray, owners: np.ndarray) -> float:
    """A thing's is the share of businesses with a photo that its sentence fits best."""
    margins = (photos @ one.pro.T).max(axis=1) - (photos @ one.contra.T).max(axis=1)
    bags = np.unique(owners, return_inverse=True)[1]
    if one.is_thing:
        return float(np.clip((np.bincount(bags, margins > 0) > 0).mean(), *RATE_BOUNDS))
    # Between two sentences, a text tower may favour one for its wording alone, so its vote counts half.
    return float(((np.bincount(bags, margins) > 0).mean() + 0.5) / 2)
