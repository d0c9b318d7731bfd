"""Compare recipes on the same folds by business.

    python benchmarks/accuracy.py DATA --store STORE --recipes default paper paper:backbone=googlenet

Each fold is the holdout of an ordinary `train`, so it plays no part in choosing the network. Finished folds are
found in the store, and an interrupted comparison resumes.
"""

import argparse
import re
from typing import Any

import numpy as np

import yelp_ray
from yelp_ray.business.metrics import bootstrap_interval
from yelp_ray.cli.console import show_logs
from yelp_ray.cluster.session import session
from yelp_ray.recipes import parse_settings
from yelp_ray.store.store import Store
from yelp_ray.train.data import TrainingData
from yelp_ray.validation.folds import FOLDS, fold_numbers

FULL_TRAINING_BUSINESSES = 2000
FULL_TRAINING_PHOTOS_AT_LEAST = 225_000  # 234,842 files, less those that repeat

# Liu and Li's tables 1 and 2: F1 on train and on dev.
PUBLISHED = {
    ("half", "business", "googlenet"): (0.8257, 0.8092),
    ("half", "business", "resnet50"): (0.8115, 0.8010),
    ("half", "photo", "googlenet"): (0.7882, 0.7203),
    ("half", "photo", "resnet50"): (0.7806, 0.7266),
    ("fitted", "business", "googlenet"): (0.8436, 0.8151),
    ("fitted", "business", "resnet50"): (0.8474, 0.8214),
    ("fitted", "photo", "googlenet"): (0.8016, 0.7334),
    ("fitted", "photo", "resnet50"): (0.7929, 0.7364),
}

Cards = list[dict[str, Any]]


def train_folds(uri: str, variant: str) -> Cards:
    """Each card also gets `tested`: the F1 of each business of its fold."""
    recipe, *assignments = re.split(r":(?=\w+=)", variant)
    store, cards = Store.open(uri), []
    folds = fold_numbers(TrainingData.of(store.catalog()).anchors.to_list())
    for fold in range(FOLDS):
        settings = parse_settings(assignments) | {"holdout_share": 1 / FOLDS, "fold": fold}
        card = store.model(yelp_ray.train(uri, recipe=recipe, settings=settings).model).card
        f1 = np.array(card["holdout"]["f1_by_business"])
        cards.append(card | {"tested": f1[folds == fold] if len(f1) == len(folds) else f1})
    return cards


def comparison(results: dict[str, Cards]) -> str:
    scores = {name: np.concatenate([card["tested"] for card in cards]) for name, cards in results.items()}
    first = next(iter(results))
    lines = [f"| recipe | mean F1 | 95% interval | minus `{first}` | 95% interval |", "|---|---|---|---|---|"]
    for name, f1 in scores.items():
        row = "| `{}` | {:.3f} | {:.3f} to {:.3f} |".format(name, f1.mean(), *bootstrap_interval(f1))
        gap = f1 - scores[first]
        paired = " {:+.3f} | {:+.3f} to {:+.3f} |".format(gap.mean(), *bootstrap_interval(gap))
        lines.append(row + (" | |" if name == first else paired))
    holdouts = [card["holdout"] for card in results[first]]
    for baseline in holdouts[0]["baselines"]:
        f1 = np.average([h["baselines"][baseline] for h in holdouts], weights=[h["businesses"] for h in holdouts])
        lines.append(f"| {baseline} answer | {f1:.3f} | | | |")
    return "\n".join(lines)


def paper_tables(results: dict[str, Cards], is_full_download: bool) -> str:
    """Means over the folds. Published values are shown beside them only when the data is the paper's."""
    papers = {name: cards for name, cards in results.items() if name.split(":")[0] == "paper"}
    lines = []
    for thresholds, title in (("half", "thresholds at 0.5"), ("fitted", "fitted thresholds")) if papers else ():
        columns = [title, "train", "dev", *["published train", "published dev"] * is_full_download]
        lines += ["", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|"]
        for level in ("business", "photo"):
            for name, cards in papers.items():
                ours = [np.mean([c[f"{level}_level"][thresholds][part] for c in cards]) for part in ("train", "dev")]
                backbone = cards[0]["recipe"]["backbone"][0].split(".")[0]
                published = PUBLISHED.get((thresholds, level, backbone), ()) if is_full_download else ()
                lines.append(f"| {level}, `{name}` | {' | '.join(f'{f1:.4f}' for f1 in (*ours, *published))} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--store", required=True, help="a store for this comparison alone")
    parser.add_argument("--recipes", nargs="+", help="NAME[:key=value...]")
    arguments = parser.parse_args()

    show_logs()
    with session():
        totals = yelp_ray.ingest(arguments.data, arguments.store)
        is_full_download = (
            totals.businesses_labelled == FULL_TRAINING_BUSINESSES and totals.photos >= FULL_TRAINING_PHOTOS_AT_LEAST
        )
        recipes = arguments.recipes or ["paper", "default", "fast", *["paper:backbone=googlenet"] * is_full_download]
        results = {name: train_folds(arguments.store, name) for name in recipes}
    print(f"{totals.businesses_labelled:,} labelled businesses, {FOLDS} folds\n")
    print(comparison(results))
    print(paper_tables(results, is_full_download))


if __name__ == "__main__":
    main()
