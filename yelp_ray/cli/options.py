"""The options that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from yelp_ray.common import defaults

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA", help="Kaggle's download, the Yelp Open Dataset, a table of photos, or a folder of folders."
    ),
]
Store = Annotated[str, typer.Option(metavar="URI", help="The store: a folder or an s3:// prefix.")]
Recipe = Annotated[
    str, typer.Option(metavar="NAME_OR_FILE", help="default, accurate, fast, paper, progressive or a YAML file.")
]
Describe = Annotated[
    list[str] | None,
    typer.Option(
        metavar="yelp|LABEL=SENTENCE|FILE", help="Labels from sentences. Repeatable, and remembered by the store."
    ),
]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a recipe key. Repeatable.")]
Model = Annotated[str | None, typer.Option(metavar="ID", help="The model to use, if not the one that serves.")]
Output = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="A .csv of the unlabelled businesses, or an .xlsx or .parquet of all."),
]
Name = Annotated[str | None, typer.Option(metavar="TEXT", help="A name for the model, which then stands for its id.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="A note on the model.")]
HeatMaps = Annotated[bool, typer.Option("--heat-maps", help="Show where in each photo the network looked.")]
Page = Annotated[str | None, typer.Option(metavar="FILE", help="The .html file to write, if not in the store.")]
LabelNames = Annotated[str | None, typer.Option(metavar="A,B,C", help="The labels, in the order of their numbers.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=YOURS", help="Name a column, as in business_id=venue. Repeatable."),
]
Budget = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help="Use at most N photos of each business. 0 ends a remembered budget."),
]
Track = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Log to mlflow or tensorboard. Repeatable.")]
Verbose = Annotated[bool, typer.Option("--verbose", help="Show Ray's own logs too.")]
Dashboard = Annotated[bool, typer.Option("--dashboard", help="Start Ray's dashboard on 127.0.0.1 while this runs.")]
Json = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]


def _ingest_options(
    *,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="The table of labels, if DATA does not hold it, or a filled-in review sheet. Repeatable.",
        ),
    ] = None,
    label_names: LabelNames = None,
    columns: Columns = None,
    all_businesses: Annotated[
        bool | None,
        typer.Option("--all-businesses/--restaurants-only", help="Take more of the Open Dataset than restaurants."),
    ] = None,
    allow_hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-host", metavar="HOST", help="Fetch photos from this host, though it is not public. Repeatable."
        ),
    ] = None,
    forget_options: Annotated[
        bool, typer.Option("--forget-options", help="Forget the five options above, which the store remembers.")
    ] = False,
    max_rejected_share: Annotated[
        float, typer.Option(min=0, max=1, help="Stop if a larger share of photos is unreadable.")
    ] = defaults.MAX_REJECTED_SHARE,
    allow_shrink: Annotated[
        bool, typer.Option("--allow-shrink", help="Accept a source that has lost over a fifth of its rows.")
    ] = False,
) -> None:
    """The flag for each key of `IngestOptions`."""


def with_ingest_options(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's options from its signature. This puts ingest's in place of its `**ingest_options`."""
    *own, _ = inspect.signature(command).parameters.values()
    parameters = [*own, *inspect.signature(_ingest_options).parameters.values()]
    described: Any = command
    described.__signature__ = inspect.Signature(parameters)
    described.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
