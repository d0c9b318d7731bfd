"""Time the commands that keep a model fresh on a large store, such as the one that `scale.py` leaves.

    python benchmarks/lifecycle.py DATA STORE

None of them may score a photo. They add models and reviewed answers: use a store that you will throw away.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from measure import command, parser_for, print_row, python

PREDICTIONS = "import sys, yelp_ray; print(len(yelp_ray.predictions(sys.argv[1])))"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("data")
    parser.add_argument("store")
    arguments = parser.parse_args()

    def timed(title: str, *words: object) -> dict:
        run = command(*words, "--store", arguments.store, watch_memory=True)
        assert not run.result.get("photos_scored")
        print_row(title, f"{run.seconds:.1f} s", f"{run.peak_bytes / 2**30:.1f} GiB" if run.peak_bytes else "")
        return run.result

    command("rescore", arguments.data, "--store", arguments.store)
    print_row("command", "time", "memory", header=True)
    with TemporaryDirectory() as folder:
        timed("`predict --output FILE.parquet`", "predict", "--output", Path(folder, "out.parquet"))
        print_row("`yelp_ray.predictions`", f"{python('-c', PREDICTIONS, arguments.store).seconds:.1f} s", "")
        review = timed("`review --output`", "review", "--output", sheet := Path(folder, "todo.xlsx"))
        timed("`explain`", "explain", review["to_label"][0]["business_id"])
        pd.read_excel(sheet, dtype=str).assign(answer="yes").to_excel(sheet, index=False)
        timed("a night that takes that sheet in", "rescore", arguments.data, "--labels", sheet)
    timed("a night without changes", "rescore", arguments.data)
    week = timed("`retrain --set min_precision=0.9`, which also compares", "retrain", "--set", "min_precision=0.9")
    timed("`compare`", "compare", week["model"], week["comparison"]["a"])
    timed("`promote --if-better`", "promote", week["comparison"]["a" if week["promoted"] else "b"], "--if-better")


if __name__ == "__main__":
    main()
