import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from deltalake import DeltaTable
from PIL import ExifTags, Image

from yelp_ray.cluster.plan import Placement, make_plan
from yelp_ray.recipes import load_recipe
from yelp_ray.score import stage as scoring
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.train.networks import NetworkMaker

# Real weights on small images, with both kinds of stage.
QUICK = {"image_size": 96, "stages": [{"probe": True}, {"unfreeze": 0.2, "epochs": 2}], "businesses_per_epoch": None}
FROZEN = {"image_size": 64}
QUICK_FLAGS = [
    flag for key, value in QUICK.items() for flag in ("--set", f"{key}={'null' if value is None else value}")
]

YELP_RAY = [sys.executable, "-m", "yelp_ray"]


def cli(*arguments, env=None, timeout=600):
    return subprocess.run(
        [*YELP_RAY, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, env=os.environ | (env or {})
    )


@contextmanager
def training_in_this_process():
    """The same loop and scorer without Ray's actors, which take longer to start than these tests to train."""
    from yelp_ray.train import launch as trainer
    from yelp_ray.train import loop

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "train_on_workers", lambda job: loop.Loop(job, 0, lambda photos: None).run())
        patch.setattr(scoring, "_score_on_ray", scoring._score_here)
        yield


@contextmanager
def openvino_in_fp32():
    """In this process, also on a processor that has bf16."""
    import openvino

    compile_model = openvino.Core.compile_model

    def exactly(core, graph, device, config):
        return compile_model(core, graph, device, config | {"INFERENCE_PRECISION_HINT": "f32"})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(openvino.Core, "compile_model", exactly)
        yield


def job_for(folder, workers=1, recipe="fast", **settings):
    """One member's training on a store, with its probe fitted."""
    store, loaded = Store.open(folder), load_recipe(recipe, QUICK | settings)
    maker = NetworkMaker(store, TrainingData.of(store.catalog()), make_plan(loaded))
    return maker.job(loaded, loaded.training_runs()[0], Placement(workers, 2 // workers, 0, "cpu"))


def picture(seed, size=(64, 48)):
    blocks = np.random.default_rng(seed).integers(256, size=(3, 4, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BICUBIC)


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def on_its_side(image, format="JPEG"):
    """As a phone stores it: turned, with a tag that says so."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), format, exif=exif)


def with_location(image, **options):
    """A JPEG that says "Rome" in each kind of metadata."""
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(
        {ExifTags.GPS.GPSLatitude: (41, 53, 0), ExifTags.GPS.GPSAreaInformation: b"Rome"}
    )
    return encoded(image, exif=exif, xmp=b"<city>Rome</city>", comment=b"Rome", **options)


def jpeg(seed):
    return encoded(picture(seed))


def write_source(folder, photos, links, labels=None):
    """`photos` maps ids to bytes, and `links` pairs them with businesses. With `labels`, it is the train side."""
    side, table = ("train", "train_photo_to_biz_ids.csv") if labels else ("test", "test_photo_to_biz.csv")
    (folder / f"{side}_photos").mkdir(parents=True, exist_ok=True)
    for photo_id, content in photos.items():
        file = folder / f"{side}_photos" / f"{photo_id}.jpg"
        file.write_bytes(content)
        os.utime(file, (1e9, 1e9))
    (folder / table).write_text("photo_id,business_id\n" + "".join(f"{p},{b}\n" for p, b in links))
    if labels:
        (folder / "train.csv").write_text("business_id,labels\r\n" + "".join(f"{b},{x}\r\n" for b, x in labels.items()))
    return folder


def read_delta(folder, **options):
    """Read a table as an outside consumer would."""
    return DeltaTable(str(folder), **options).to_pandas(engine="datafusion")


def wait_until(condition, timeout=300, process=None):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert process is None or process.poll() is None, "the process ended first"
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def survivors(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                alive.append(process)
    return alive


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


def files_under(folder, pattern):
    with suppress(FileNotFoundError):
        return list(Path(folder).glob(pattern))
    return []


def stop_when(condition, arguments, stop):
    """Start the command, signal it when the condition holds, and see all of its processes end. A small job has one."""
    # A shell's background job ignores Ctrl-C, and would pass that on.
    command = ["env", "--default-signal=INT", *YELP_RAY, *map(str, arguments)]
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: condition(psutil.Process(process.pid)), process=process)
    family = psutil.Process(process.pid).children(recursive=True)
    # A terminal sends Ctrl-C to the whole group, while a kill meets the driver alone.
    os.killpg(process.pid, stop) if stop == signal.SIGINT else process.send_signal(stop)
    errors = process.communicate(timeout=60)[1]
    wait_until(lambda: not survivors(family), timeout=20)
    return process.returncode, errors


def runs(title):
    def condition(driver):
        try:
            return any(title in " ".join(child.cmdline()) for child in driver.children(recursive=True))
        except psutil.NoSuchProcess:
            return False

    return condition


def copy_source(source, target):
    return Path(shutil.copytree(source, target))


def with_answers(data, truth):
    """Make these the labels of a source in Kaggle's layout."""
    truth.astype(float).to_csv(data / "train.csv")
    return data


def add_photo(data, photo_id, business, seed=0, content=None, alone=False):
    """Add a photo to the test side. With `alone`, it replaces the business's others."""
    table = data / "test_photo_to_biz.csv"
    rows = [row for row in table.read_text().splitlines() if not (alone and row.endswith(f",{business}"))]
    table.write_text("\n".join([*rows, f"{photo_id},{business}\n"]))
    (data / f"test_photos/{photo_id}.jpg").write_bytes(content or jpeg(seed))
    os.utime(data / f"test_photos/{photo_id}.jpg", (1e9, 1e9))


def remove_photo(data):
    """Unlink the test side's last photo, and return its bytes."""
    table = data / "test_photo_to_biz.csv"
    *rows, last = table.read_text().splitlines(keepends=True)
    table.write_text("".join(rows))
    return (data / f"test_photos/{last.split(',')[0]}.jpg").read_bytes()


def assert_no_row_lost_or_doubled(uri):
    store = Store.open(uri)
    catalog = store.catalog()
    for table in (store.photos(), store.scores(store.model().network.id)):
        photos = table.read(["photo"])["photo"].to_pandas()
        assert photos.is_unique and set(catalog.photos) <= set(photos)
    predictions = store.predictions().read().to_pandas()
    assert predictions["business_id"].tolist() == catalog.truth.index.tolist()
    assert predictions["photos"].sum() == len(catalog.pairs)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def unshare(kind):
    """The prefix that runs a command in a namespace of its own."""
    prefix = ["unshare", f"--{kind}", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip(f"this machine cannot make a {kind} namespace")
    return prefix
