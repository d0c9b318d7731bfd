"""Reading single photos from the store, and the actor that scores them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import openvino_in_fp32
from hypothesis import given
from hypothesis import strategies as st

from yelp_ray.cluster.plan import Placement
from yelp_ray.score import actor as scorer
from yelp_ray.store import schemas
from yelp_ray.store.location import Location
from yelp_ray.store.photos import locate_jpegs, read_jpegs
from yelp_ray.store.scores import score_matrix
from yelp_ray.store.store import Store
from yelp_ray.store.table import read_file, write_file
from yelp_ray.vision.images import decode
from yelp_ray.vision.torch_engine import TorchEngine

AS_ON_A_GPU = Placement(1, 2, 1, "cpu")


@given(st.lists(st.binary(min_size=1, max_size=40), min_size=1, max_size=12), st.sampled_from([4, 99]), st.randoms())
def test_any_photos_are_read_back_by_their_byte_ranges(tmp_path_factory, contents, max_skipped_bytes, random):
    table = Store.open(tmp_path_factory.mktemp("store"), create=True).photos()
    jpegs = [b"\xff\xd8" + content for content in contents]
    rows = pa.Table.from_pylist([{"photo": str(n), "jpeg": jpeg} for n, jpeg in enumerate(jpegs)], schemas.PHOTOS)
    table.commit([write_file(table.folder, rows.slice(start, 5)) for start in range(0, len(rows), 5)])
    wanted = random.choices(range(len(jpegs)), k=6)
    found = read_jpegs(table.folder, locate_jpegs(table, pd.Index(map(str, wanted))), max_skipped_bytes)
    assert list(map(bytes, found)) == [jpegs[n] for n in wanted]


def test_a_sample_of_photos_reads_its_own_bytes_alone(first_run):
    def bytes_read():
        with open("/proc/self/io") as counters:  # noqa: PTH123
            return int(counters.readline().split()[1])

    store = Store.open(first_run.store)
    locations = locate_jpegs(store.photos(), store.catalog().photos[::9])
    before = bytes_read()
    used = sum(map(len, read_jpegs(store.photos().folder, locations)))
    assert used <= bytes_read() - before < 1.1 * used


@pytest.fixture
def gpu_scorer(first_run, tmp_path):
    store = Store.open(first_run.store)
    network = store.model().network
    stored = store.scores(network.id).read().slice(0, 9)
    locations = locate_jpegs(store.photos(), stored["photo"].to_pandas())
    return (
        scorer.Scorer(network, AS_ON_A_GPU, 4, store.photos().folder, Location.parse(tmp_path), 900),
        locations,
        stored,
    )


def test_the_gpu_path_writes_the_cpu_paths_scores(gpu_scorer, first_run, tmp_path):
    actor, locations, stored = gpu_scorer
    [file] = actor(locations).to_pylist()
    rows = read_file(Location.parse(tmp_path / file["name"]))
    assert rows["photo"] == stored["photo"] and file["rows"] == 9
    with openvino_in_fp32():
        network = Store.open(first_run.store).model().network
        expected = network.cpu_engine()(decode(read_jpegs(Location.parse(first_run.store) / "photos", locations), 96))
    assert np.sum(score_matrix(rows, "embedding") * expected[1], axis=1).min() > 0.999


@pytest.mark.parametrize(("least_wait_s", "compilations"), [(0, 1), (1e9, 0)])
def test_it_compiles_once_and_only_if_enough_waiting_is_left(gpu_scorer, monkeypatch, least_wait_s, compilations):
    actor, locations, _ = gpu_scorer
    calls = []
    monkeypatch.setattr(scorer, "MIN_ENGINE_WAIT_TO_COMPILE_S", least_wait_s)
    monkeypatch.setattr(TorchEngine, "compile", lambda self, size: calls.append(size))
    for _ in range(3):
        actor(locations)
    assert len(calls) == compilations
