"""A head and two workers from `ray start`, jobs from `ray job submit`, and everything on S3."""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import yaml
from helpers import (
    QUICK_FLAGS,
    add_photo,
    assert_no_row_lost_or_doubled,
    cli,
    copy_source,
    free_port,
    kill_all,
    runs,
    unshare,
    wait_until,
)
from s3_server import ACCESS_KEY, SECRET_KEY

import yelp_ray
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store

REPOSITORY = Path(__file__).parents[2]
DATA, STORE = "s3://my-bucket/yelp", "s3://my-bucket/store"
SUBMIT = "ray job submit --working-dir . --runtime-env workflows/runtime-env.yaml --"
# The switch that keeps Ray on 127.0.0.1 also makes `ray start --address` refuse. Hide it from that check alone.
RAY_ON_LOOPBACK = """
import types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True})
scripts.main()
"""


@pytest.fixture(scope="module")
def three_nodes(s3_server, tmp_path_factory):
    """The workers have an empty folder where the head has the tests' files and the model hub's cache."""
    folder, port, dashboard = Path(tempfile.mkdtemp(prefix="yr-", dir="/tmp")), free_port(), free_port()
    environment = os.environ | s3_server.environment
    environment |= {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}",
        "CHECKOUT": str(REPOSITORY),
    }
    # Each node also unpacks a job's code for itself, and would delete the others' copy in a folder that they shared.
    own = tmp_path_factory.getbasetemp(), os.environ["HF_HOME"], folder / "session_latest/runtime_resources"
    hidden = " && ".join(f"mkdir -p {path} && mount -t tmpfs none {path}" for path in own)
    worker = [*unshare("mount"), "sh", "-c", f'{hidden} && exec "$@"', "-", sys.executable, "-c", RAY_ON_LOOPBACK]
    nodes = []

    def start(prefix, *options):
        log = folder / f"node-{len(nodes)}.log"
        common = ["--block", "--object-store-memory=300000000", f"--dashboard-agent-listen-port={free_port()}"]
        common += ["--min-worker-port=0", "--max-worker-port=0"]
        with log.open("w") as output:
            nodes.append(
                subprocess.Popen(
                    [*prefix, "start", *common, *options],
                    env=environment | {"PYTHONUNBUFFERED": "1"},
                    stdout=output,
                    stderr=output,
                )
            )
        wait_until(lambda: "Ray runtime started" in log.read_text() or nodes[-1].poll() is not None)
        assert nodes[-1].poll() is None, log.read_text()

    def shell(command, **variables):
        options = {"env": environment | variables, "cwd": REPOSITORY, "capture_output": True, "text": True}
        result = subprocess.run(command, shell=True, timeout=600, **options)
        if job := re.search(r"raysubmit_\w+", result.stdout):  # the whole log, however much was shown live
            result.stdout += subprocess.run(["ray", "job", "logs", job[0]], **options).stdout
        return result

    try:
        start(
            ["ray"],
            "--head",
            f"--port={port}",
            f"--dashboard-port={dashboard}",
            f"--ray-client-server-port={free_port()}",
            "--num-cpus=0",
            f"--temp-dir={folder}",
        )
        for _ in range(2):
            start(worker, f"--address=127.0.0.1:{port}", "--num-cpus=2")
        yield SimpleNamespace(
            shell=shell, nodes=nodes, folder=folder, environment=environment | {"RAY_ADDRESS": f"127.0.0.1:{port}"}
        )
    finally:
        kill_all(psutil.Process(node.pid) for node in nodes if node.poll() is None)
        shutil.rmtree(folder, ignore_errors=True)


def cron_command(script):
    lines = (REPOSITORY / "workflows/crontab").read_text().splitlines()
    return next(line for line in lines if script in line).split(maxsplit=5)[5]


@pytest.mark.parametrize("name", ["nightly", "weekly"])
def test_each_cron_job_of_kubernetes_submits_its_command(name, tmp_path):
    """A stand-in for kubectl keeps the RayJob that it is given."""
    config, *others = yaml.safe_load_all((REPOSITORY / "workflows/kubernetes.yaml").read_text())
    cron = next(one for one in others if (one["kind"], one["metadata"]["name"]) == ("CronJob", f"yelp-ray-{name}"))
    [container] = cron["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    (tmp_path / "template").write_text(config["data"]["rayjob.yaml"])
    script = config["data"]["submit.sh"].replace("/config/rayjob.yaml", "template").replace("/tmp/", "")
    stand_ins = "sleep() { :; }; kubectl() { echo Complete/SUCCEEDED; }\n"
    variables = {one["name"]: one.get("value", "given") for one in container["env"]}
    subprocess.run(["sh", "-ec", stand_ins + script], cwd=tmp_path, env=os.environ | variables, check=True)
    job = yaml.safe_load((tmp_path / "rayjob.yaml").read_text())
    assert cron_command(f"{name}.py").endswith(f"{SUBMIT} {job['spec']['entrypoint']}")
    assert job["metadata"]["ownerReferences"][0]["uid"] == "given"


def test_a_store_that_the_nodes_do_not_share_is_refused(three_nodes, synthetic, tmp_path):
    result = cli("run", synthetic, "--store", tmp_path / "store", env=three_nodes.environment)
    assert result.returncode == 2
    assert "2 of the cluster's 3 nodes cannot see" in result.stderr and "s3://" in result.stderr


def test_a_job_needs_the_token_and_fails_when_its_command_does(three_nodes):
    assert three_nodes.shell("ray job list", RAY_AUTH_TOKEN="wrong").returncode != 0
    result = three_nodes.shell(f"{SUBMIT} python workflows/tune.py --store relative")
    assert result.returncode != 0
    assert "working folder, which Ray deletes" in result.stdout


def test_the_pipeline_then_nights_as_jobs_equal_a_local_run(three_nodes, s3, cluster, synthetic, tmp_path):
    data = copy_source(synthetic, tmp_path / "data")
    s3.upload(data, "yelp")
    flags = shlex.join([*QUICK_FLAGS, "--set", "workers=4", "--set", "epochs=1", "--set", "score_workers=2"])
    pipeline = three_nodes.shell(
        f"{SUBMIT} python workflows/pipeline.py {DATA} --store {STORE} --recipe fast {flags} --output {STORE}.csv"
    )
    assert pipeline.returncode == 0, pipeline.stdout
    assert "on 4 x 1 CPU" in pipeline.stdout and "held-out F1" in pipeline.stdout
    assert len(Location.parse(f"{STORE}.csv").read_bytes().splitlines()) == 1 + 12

    # The first night loses a node while it scores.
    added = tmp_path / "added"
    (added / "test_photos").mkdir(parents=True)
    shutil.copy(data / "test_photo_to_biz.csv", added)
    for number in range(200):
        add_photo(added, f"new{number}", f"new-{number % 20}", seed=number)
    shutil.copytree(added, data, dirs_exist_ok=True)
    s3.upload(added, "yelp")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(three_nodes.shell, cron_command("nightly.py"))
        victim = psutil.Process(three_nodes.nodes[-1].pid)
        wait_until(lambda: running.done() or runs("(Scorer)")(victim))
        assert not running.done(), running.result().stdout
        kill_all([victim])
    night = running.result()
    assert night.returncode == 0, night.stdout
    assert "scored 200 photos" in night.stdout
    assert_no_row_lost_or_doubled(STORE)

    week = three_nodes.shell(cron_command("weekly.py") + " --set thresholds=half")
    assert week.returncode == 0 and "still serves" in week.stdout and "scored 0 photos" in week.stdout, week.stdout

    remote, local = Store.open(STORE), tmp_path / "local"
    yelp_ray.ingest(data, local)
    for entry in remote.model().folder.entries():
        (Location.parse(local) / "models" / remote.serving_id() / entry.base_name).write_bytes(
            remote.root.at(entry.path).read_bytes()
        )
    yelp_ray.promote(remote.serving_id(), local)
    yelp_ray.rescore(data, local)
    ours, theirs = (store.predictions().read() for store in (Store.open(local), remote))
    assert ours.drop_columns("probabilities") == theirs.drop_columns("probabilities")
    np.testing.assert_allclose(ours["probabilities"].to_pylist(), theirs["probabilities"].to_pylist(), atol=1e-5)

    written = [
        remote.root.at(entry.path).read_bytes() for entry in remote.root.entries(recursive=True) if entry.is_file
    ]
    logs = [file.read_bytes() for file in three_nodes.folder.glob("session_2*/logs/**/*") if file.is_file()]
    assert logs and json.loads((remote.root / "nights/latest.json").read_bytes())["status"] == "ok"
    for content in (*written, *logs, (pipeline.stdout + night.stdout).encode()):
        assert ACCESS_KEY.encode() not in content and SECRET_KEY.encode() not in content
