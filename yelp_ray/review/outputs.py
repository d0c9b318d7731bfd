"""A review as a sheet to fill in, and as a page with the photos."""

from contextlib import suppress

import numpy as np
import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.answers import read_answers
from yelp_ray.predict.destination import refuse_an_inputs_name
from yelp_ray.predict.outputs import WORKBOOK_SUFFIX, write_workbook
from yelp_ray.report import pictures
from yelp_ray.report.illustration import jpegs_of
from yelp_ray.report.page import checked_page, render
from yelp_ray.report.ranking import PhotoRanking
from yelp_ray.review.stage import Review
from yelp_ray.store.catalog import Catalog
from yelp_ray.store.destination import named_file, replaceable
from yelp_ray.store.location import Location, Uri
from yelp_ray.store.models import Model
from yelp_ray.store.reviews import read_reviews
from yelp_ray.store.store import Store

PHOTOS_SHOWN = 8
FIRST_ROW = 2  # of a sheet, below its header


def checked_files(output: Uri, store: Store) -> tuple[Location, Location]:
    """The sheet and its page. Somebody's answers are never replaced before the store has them."""

    def is_spent(file: Location) -> bool:
        with suppress(InputError):
            if (answers := read_answers(file, "answer")) is not None:
                return len(answers.merge(read_reviews(store.root))) == len(answers)
        return False

    refuse_an_inputs_name(sheet := named_file(output, [WORKBOOK_SUFFIX]))
    replaceable(sheet, is_spent, "is no review sheet, or has answers that were not given to --labels yet")
    return sheet, checked_page(sheet.at(sheet.path[: -len(WORKBOOK_SUFFIX)] + ".html"))


def write_sheet(file: Location, review: Review) -> int:
    """It shows no guess where a business is new, as that would sway the answers that the model is then judged by."""
    new = review.to_label.explode("labels").rename(columns={"labels": "label"})
    rows = pd.concat([review.suspects.assign(task="check"), new.assign(task="label")])
    columns = ["task", "business_id", "label", "known", "probability", "answer"]
    write_workbook(file, rows.assign(answer="")[columns].fillna({"known": ""}), "review", choices=["yes", "no"])
    return len(rows)


def write_page(file: Location, sheet: Location, review: Review, store: Store, catalog: Catalog, model: Model) -> None:
    suspects, to_label = review.suspects.to_dict("records"), review.to_label.to_dict("records")
    for number, row in enumerate(suspects, FIRST_ROW):
        row["row"] = number
    for number, row in enumerate(to_label):
        row["row"] = FIRST_ROW + len(suspects) + sum(len(earlier["labels"]) for earlier in to_label[:number])

    businesses = [row["business"] for row in (*suspects, *to_label)]
    pairs = catalog.pairs[catalog.pairs["business"].isin(businesses)].sort_values("photo")
    ranking, owners = PhotoRanking(store.scores(model.network.id), model.head), pairs["business"].to_numpy()
    scores = ranking.scores(model.head.evidence(ranking.stored(pairs["photo"])), np.bincount(owners)[owners])
    for row in (*suspects, *to_label):
        own = scores[owners == row["business"]]
        if "label" in row:  # those that speak against the answer come first
            doubts = own[:, model.labels.index(row["label"])] * (1 if row["known"] == "no" else -1)
            order = np.argsort(-doubts).tolist()
        else:  # each label's best photo, then each one's second best
            order = list(dict.fromkeys(np.argsort(-own, axis=0).ravel().tolist()))
        row["shown"] = pairs["photo"][owners == row["business"]].iloc[order[:PHOTOS_SHOWN]].to_list()

    jpegs = jpegs_of(catalog, sorted({photo for row in (*suspects, *to_label) for photo in row["shown"]}))
    thumbnails = {photo: pictures.thumbnail(jpeg) for photo, jpeg in jpegs.items()}
    facts = {"suspects": suspects, "to_label": to_label, "thumbnails": thumbnails, "sheet": sheet.name}
    file.write_bytes(render("review.html", model=model, is_synthetic=catalog.is_synthetic, **facts).encode())
