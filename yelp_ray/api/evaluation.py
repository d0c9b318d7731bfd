"""Scoring any submission file against a truth file."""

from collections.abc import Mapping, Sequence

import pandas as pd

from yelp_ray.business import metrics
from yelp_ray.common.errors import InputError
from yelp_ray.common.summary import Summary, timed
from yelp_ray.ingest.parsing.answers import read_answers
from yelp_ray.ingest.parsing.label_sets import label_key
from yelp_ray.ingest.parsing.labels import read_labels
from yelp_ray.store.location import Location, Uri


@timed
def evaluate(
    submission: Uri, truth: Uri, *, label_names: Sequence[str] | None = None, columns: Mapping[str, str] | None = None
) -> Summary:
    """Mean F1 with its interval, and figures for each label. Businesses that `truth` lacks are left out."""
    submission_file, truth_file = Location.parse(submission), Location.parse(truth)
    known = read_labels(truth_file, label_names, expect_yelp=True, renamed=columns).dropna(how="all")
    answers = _read_submission(submission_file, known.columns.to_list(), columns).fillna(0)
    if known.empty:
        raise InputError(f"{truth_file} lists no business.")
    if len(missing := known.index.difference(answers.index)):
        raise InputError(
            f"{submission_file} lacks {len(missing):,} of the businesses in {truth_file}, such as {missing[0]}. "
            "Give each a row, and check that no spreadsheet has turned ids into numbers."
        )
    decisions, labels = answers.loc[known.index].to_numpy(), known.to_numpy()
    scores = metrics.f1_per_business(decisions, labels)
    return Summary(
        businesses=len(known),
        businesses_ignored=len(answers) - len(known),
        mean_f1=float(scores.mean()),
        interval=list(metrics.bootstrap_interval(scores)),
        labels=dict(zip(known.columns, metrics.label_figures(decisions, labels), strict=True)),
    )


def _read_submission(file: Location, labels: list[str], columns: Mapping[str, str] | None) -> pd.DataFrame:
    if (rows := read_answers(file, "decision")) is None:
        return read_labels(file, labels, allow_repeats=False, renamed=columns)
    decisions = rows.assign(label=rows["label"].map(label_key)).pivot(
        index="business_id", columns="label", values="answer"
    )
    if absent := [label for label in labels if label_key(label) not in decisions]:
        raise InputError(
            f"{file} has no decisions for the label {absent[0]}. Check that both tables have the same labels."
        )
    return decisions[list(map(label_key, labels))].set_axis(labels, axis=1)
