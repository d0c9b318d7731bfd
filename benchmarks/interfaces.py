"""Each command through one interface, on a folder or on S3.

    python benchmarks/interfaces.py SAMPLE ROOT --interface {cli,python,job} [--photos 10000] [--model FOLDER]

ROOT is a new folder or s3:// prefix. `job` submits to the cluster at RAY_API_SERVER_ADDRESS. With `--photos`, that many
unlabelled photos take the sample's place. With `--model`, that model's folder is copied in, and nothing is trained.
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import command, parser_for, print_row
from photo_sets import write_unlabelled_set
from pyarrow import fs

import yelp_ray
from yelp_ray.store.location import Location
from yelp_ray.store.store import Store


def copy(folder: Path, target: Location) -> None:
    if target.is_local:
        Path(target.path).mkdir(parents=True)
    fs.copy_files(str(folder.resolve()), target.path, destination_filesystem=target.filesystem)


def timed(interface: str, name: str, *arguments: str, **options: str) -> float:
    words = [name, *arguments, *(word for key, value in options.items() for word in (f"--{key}", value))]
    started = time.perf_counter()
    if interface == "python":
        getattr(yelp_ray, name)(*arguments, **options)
    elif interface == "cli":
        command(*words)
    else:
        submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--", sys.executable, "-m", "yelp_ray"]
        subprocess.run([*submit, *words], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("root", type=Location.parse)
    parser.add_argument("--interface", choices=["cli", "python", "job"], required=True)
    parser.add_argument("--photos", type=int)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    root, seconds = arguments.root, {}
    data, store, output = (str(root / name) for name in ("data", "store", "submission.csv"))
    with TemporaryDirectory() as name:
        if arguments.photos:
            write_unlabelled_set(arguments.sample, Path(name), arguments.photos)
        copy(Path(name) if arguments.photos else arguments.sample, root / "data")
    time.sleep(1)  # a file written within the last second would be read again

    def step(name: str, *words: str, **options: str) -> None:
        seconds[name] = timed(arguments.interface, name, *words, **options)

    step("ingest", data, store=store)
    if arguments.model:
        copy(arguments.model, root / "store" / "models" / arguments.model.name)
    else:
        step("train", store=store, recipe="fast")
    step("promote", Store.open(store).models()[0].id, store=store)
    step("score", store=store)
    step("predict", store=store, output=output)
    step("rescore", data, store=store)
    step("evaluate", output, truth=output)
    for name in ("report", "status", "models", "gc"):
        step(name, store=store)
    print_row("seconds", *seconds, header=True)
    print_row(f"{arguments.interface}, {'folder' if root.is_local else 'S3'}", *(f"{s:.1f}" for s in seconds.values()))


if __name__ == "__main__":
    main()
