import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

# Whatever the code under test does, no test may query cloud metadata, send telemetry or leave loopback.
_home = Path(tempfile.mkdtemp(prefix="yr-home-"))
(_home / "ray_bootstrap_config.yaml").write_text("{}")
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
for _name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_")) or name == "RAY_ADDRESS"]:
    del os.environ[_name]
os.environ.update(
    HOME=str(_home),
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled:",
    GLOO_SOCKET_IFNAME="lo",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_REGION="us-east-1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    OPENBLAS_NUM_THREADS="1",
    OMP_WAIT_POLICY="passive",  # spinning threads crawl when Ray's processes want the same cores
)

import ray  # noqa: E402
from helpers import FROZEN, QUICK  # noqa: E402
from s3_server import S3Server  # noqa: E402

import yelp_ray  # noqa: E402
from yelp_ray.api.demo_data import generate  # noqa: E402
from yelp_ray.cluster.session import connect, session  # noqa: E402
from yelp_ray.common.summary import Summary  # noqa: E402
from yelp_ray.store.location import Location  # noqa: E402

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


SERVER_FIXTURES = {"cluster", "three_nodes", "released_run", "s3_server", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make quick` leaves out the tests that need Ray or another server."""
    for item in items:
        if SERVER_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.ray)


@pytest.fixture(autouse=True)
def _no_ray_unless_marked(request, monkeypatch):
    """Whatever ran before it, an unmarked test works as if no Ray were up, and fails if it would start one."""
    if not request.node.get_closest_marker("ray"):
        monkeypatch.setattr(ray, "is_initialized", lambda: False)
        monkeypatch.setattr(ray, "init", lambda **_: pytest.fail("this test needs the `cluster` fixture"))


def pytest_unconfigure():
    shutil.rmtree(_home, ignore_errors=True)


@pytest.fixture(scope="session")
def real_data():
    if "YELP_RAY_REAL_DATA" not in os.environ:
        pytest.skip("Yelp's files have no open licence: set YELP_RAY_REAL_DATA to a folder that holds them")
    return Path(os.environ["YELP_RAY_REAL_DATA"])


@pytest.fixture(scope="session")
def cluster():
    """One private Ray for all tests that call the library."""
    with session():
        connect()
        yield


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all of pytest-xdist's workers, so that only the first to come does the work."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session")
def synthetic(shared_folder):
    folder = shared_folder / "synthetic"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            generate(Location.parse(folder), train_businesses=110, test_businesses=12)
            for file in folder.rglob("*.jpg"):
                os.utime(file, (1e9, 1e9))
    return folder


def run_once(synthetic, folder, settings):
    record = Path(f"{folder}.json")
    with FileLock(f"{folder}.lock"):
        if not record.exists():
            summary = yelp_ray.run(
                synthetic, folder / "store", recipe="fast", settings=settings, output=folder / "out.csv"
            )
            record.write_text(json.dumps(summary.as_dict()))
    return Summary(**json.loads(record.read_text()))


@pytest.fixture(scope="session")
def first_run(cluster, synthetic, shared_folder):
    """The summary of one whole run on Ray, with fine-tuning. Tests that change its store take `store`."""
    return run_once(synthetic, shared_folder / "first-run", QUICK)


@pytest.fixture(scope="session")
def frozen_run(synthetic, shared_folder):
    """A run that is too small to start Ray. Tests that change its store take `frozen_store`."""
    return run_once(synthetic, shared_folder / "frozen-run", FROZEN)


@pytest.fixture
def frozen_store(frozen_run, tmp_path):
    """Without its work folder, as after `gc`."""
    return Path(shutil.copytree(frozen_run.store, tmp_path / "store", ignore=shutil.ignore_patterns("work")))


@pytest.fixture
def store(first_run, tmp_path):
    return Path(shutil.copytree(first_run.store, tmp_path / "store"))


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not shutil.which("weed"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("SeaweedFS's `weed` is not on PATH")
    server = S3Server(tmp_path_factory.mktemp("s3"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server
