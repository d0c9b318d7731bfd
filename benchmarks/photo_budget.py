"""What `--photo-budget` saves, and how often it changes the labels of businesses with more photos than that.

    python benchmarks/photo_budget.py STORE [--budgets 8 32 128]

The store's serving model must have scored all of its photos. Nothing in it is changed.
"""

from measure import parser_for, print_row

from yelp_ray.cluster.session import session
from yelp_ray.predict.stage import decide
from yelp_ray.store.store import Store


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("store")
    parser.add_argument("--budgets", type=int, nargs="+", default=[8, 32, 128])
    arguments = parser.parse_args()
    store = Store.open(arguments.store)
    catalog, model = store.catalog(), store.model()
    scores = store.scores(model.network.id)

    columns = (
        "labelled photos to score",
        "unlabelled ones",
        "businesses over it",
        "of which change",
        "labels that change",
    )
    print_row("budget", *columns, header=True)
    with session():
        photos, _, exact = decide(catalog, model, scores)
        for budget in arguments.budgets:
            view = catalog.within(budget)
            shares = []
            for side in (catalog.labelled, ~catalog.labelled):
                some, every = (c.pairs["photo"][side[c.pairs["business"]]].nunique() for c in (view, catalog))
                shares.append(f"{some / every:.0%}")
            changed = (decide(view, model, scores)[2] != exact)[photos > budget]
            print_row(
                budget, *shares, f"{len(changed):,}", f"{changed.any(axis=1).mean():.0%}", f"{changed.mean():.1%}"
            )


if __name__ == "__main__":
    main()
