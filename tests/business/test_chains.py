"""Businesses that share photos must not flatter the reported F1."""

import numpy as np
import pandas as pd
import pytest
from helpers import FROZEN, jpeg, write_source
from hypothesis import given
from hypothesis import strategies as st

import yelp_ray
from yelp_ray.business.chains import find_chains
from yelp_ray.business.metrics import bootstrap_interval
from yelp_ray.recipes import load_recipe
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData


def chains_of(photos_by_business):
    pairs = pd.DataFrame([(n, photo) for n, photos in enumerate(photos_by_business) for photo in photos])
    pairs, count = pairs.set_axis(["business", "photo"], axis=1), len(photos_by_business)
    return pairs, find_chains(pairs, pd.Index([f"b{n}" for n in range(count)]), np.zeros(count))


def write_chains(folder, chains, branches):
    """Each chain's branches have the same two photos, and the same labels by coin flip."""
    flips = np.random.default_rng(0).random((chains, 9)) < 0.5
    ids = [(chain, f"{chain}-{branch}") for chain in range(chains) for branch in range(branches)]
    links = [(photo, business) for chain, business in ids for photo in (2 * chain, 2 * chain + 1)]
    labels = {business: " ".join(map(str, np.flatnonzero(flips[chain]))) for chain, business in ids}
    return write_source(folder, {n: jpeg(n) for n in range(2 * chains)}, links, labels)


def test_coin_flips_in_chains_score_as_the_constant_answer(frozen_store, tmp_path):
    yelp_ray.ingest(write_chains(tmp_path / "data", 120, 4), frozen_store, allow_shrink=True)
    summary = yelp_ray.train(frozen_store, recipe="fast", settings=FROZEN | {"holdout_share": 0.3})
    model = Store.open(frozen_store).model(summary.model)
    assert summary.mean_f1 == pytest.approx(summary.constant_f1, abs=0.04)
    assert model.card["dev_f1"] < model.card["dev_baselines"]["constant"] + 0.05
    # The head itself has not been fooled: it is no surer of the businesses that it was fitted on.
    assert model.card["business_level"]["half"]["train"] < 0.7


def test_new_branches_join_their_chain_and_move_nobody(tmp_path):
    def sides(branches):
        yelp_ray.ingest(write_chains(tmp_path / "data", 60, branches), tmp_path / "store")
        data = TrainingData.of(Store.open(tmp_path / "store").catalog())
        split = data.split(load_recipe())
        return pd.Series(split.dev + 2 * split.holdout, data.truth.index)

    alone, grown = sides(1), sides(5)
    assert grown[alone.index].equals(alone) and alone.nunique() == 3
    assert (grown.groupby(grown.index.str.partition("-").get_level_values(0)).nunique() == 1).all()


def test_a_placeholder_links_nobody_but_a_large_chain_stays_together():
    own = [[f"own{n}", "placeholder"] for n in range(3000)]
    _, chains = chains_of([*own, *[["logo", "front", "placeholder"], ["logo", "front"]] * 200, ["own0"]])
    assert len(set(chains.anchors[:3000])) == 3000 and len(set(chains.anchors[3000:3400])) == 1
    assert chains.anchors[0] == chains.anchors[-1] and chains.kept_pairs.all()
    assert len(set(chains_of([[n, "logo", "banner"] for n in range(100)])[1].anchors)) == 100


@given(st.lists(st.sets(st.integers(0, 150), min_size=1, max_size=3), min_size=40, max_size=80))
def test_no_photo_but_a_placeholder_is_in_two_groups_and_no_group_is_huge(photos):
    pairs, chains = chains_of(photos)
    rare = pairs[chains.kept_pairs & (pairs.groupby("photo")["photo"].transform("size") <= 10)]
    assert (rare.assign(group=chains.anchors[rare["business"]]).groupby("photo")["group"].nunique() == 1).all()
    assert np.bincount(chains.anchors).max() <= len(photos) / 4
    assert set(pairs["photo"][chains.kept_pairs]) == set(pairs["photo"])


def test_copies_of_a_business_do_not_narrow_the_interval():
    scores = np.random.default_rng(0).random(30)
    assert bootstrap_interval(np.repeat(scores, 4), np.repeat(range(30), 4)) == pytest.approx(
        bootstrap_interval(scores)
    )
