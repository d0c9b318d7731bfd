"""Time `run` with the default recipe on the real sample, against an earlier commit and after more labels arrive.

python benchmarks/first_run.py SAMPLE [--against COMMIT]
"""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from measure import command, parser_for, print_row

from yelp_ray.ingest.sources import kaggle

REPOSITORY = Path(__file__).parent.parent
LATE_BUSINESSES = 60


def with_fewer_labels(sample: Path, data: Path) -> None:
    """Copy the sample, moving some training businesses to the unlabelled test set."""
    shutil.copytree(sample, data, copy_function=shutil.copyfile)
    data.chmod(0o755)
    labels, train, test = (
        pd.read_csv(data / name, dtype=str) for name in (kaggle.LABELS, kaggle.TRAIN_LINKS, kaggle.TEST_LINKS)
    )
    is_late = train["business_id"].isin(labels["business_id"][-LATE_BUSINESSES:])
    (data / kaggle.TEST_PHOTOS).chmod(0o755)
    for photo in train["photo_id"][is_late]:
        shutil.copyfile(data / kaggle.TRAIN_PHOTOS / f"{photo}.jpg", data / kaggle.TEST_PHOTOS / f"{photo}.jpg")
    labels[:-LATE_BUSINESSES].to_csv(data / kaggle.LABELS, index=False)
    train[~is_late].to_csv(data / kaggle.TRAIN_LINKS, index=False)
    pd.concat([test, train[is_late]]).to_csv(data / kaggle.TEST_LINKS, index=False)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("sample", type=lambda name: Path(name).resolve())
    parser.add_argument("--against", metavar="COMMIT")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder, runs = Path(name), {}
        if arguments.against:
            code = subprocess.check_output(["git", "archive", arguments.against, "yelp_ray"], cwd=REPOSITORY)
            subprocess.run(["tar", "-x"], input=code, cwd=folder, check=True)
            with chdir(folder):  # Python and Ray's workers look for the package here first
                runs[f"`run` at {arguments.against}"] = command("run", arguments.sample, "--store", "earlier")
        runs["`run`"] = command("run", arguments.sample, "--store", folder / "store")
        with_fewer_labels(arguments.sample, folder / "data")
        command("run", folder / "data", "--store", folder / "growing")
        title = f"`run` after {LATE_BUSINESSES} more businesses get labels"
        runs[title] = command("run", arguments.sample, "--store", folder / "growing")
    print_row("", "whole process", "trained", "photos scored", header=True)
    for title, run in runs.items():
        print_row(title, f"{run.seconds:.1f} s", run.result["trained"], run.result["photos_scored"])


if __name__ == "__main__":
    main()
