"""The command line: arguments in, one library call, a summary out. It imports nothing heavy."""

import gc as garbage
import json
import signal
import sys
import traceback
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import Annotated, Any

import typer

import yelp_ray
from yelp_ray.cli.console import as_text, show_logs
from yelp_ray.cli.options import (
    Budget,
    Columns,
    Dashboard,
    Data,
    Describe,
    HeatMaps,
    Json,
    LabelNames,
    Model,
    Name,
    Note,
    Output,
    Page,
    Recipe,
    Set,
    Store,
    Track,
    Verbose,
    with_ingest_options,
)
from yelp_ray.common import defaults
from yelp_ray.common.errors import message_of, without_secrets

app = typer.Typer(
    help="Tell what a restaurant is like from its users' photos.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo(
    folder: Annotated[str, typer.Option(metavar="URI", help="Where the demo keeps its files.")] = defaults.DEMO_FOLDER,
    store: Annotated[str | None, typer.Option(metavar="URI", help="The store, if not in that folder.")] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME_OR_FILE", help="If not the demo's own.")] = None,
    settings: Set = None,
    output: Output = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
) -> None:
    """Generate a small synthetic set, and run the whole job on it."""
    _call("demo", **locals())


@app.command()
@with_ingest_options
def run(
    data: Data,
    store: Store = defaults.STORE,
    recipe: Recipe = "default",
    settings: Set = None,
    describe: Describe = None,
    output: Output = None,
    photo_budget: Budget = None,
    name: Name = None,
    note: Note = None,
    track: Track = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
    **ingest_options: Any,
) -> None:
    """Ingest, train, score, predict and report. Run again, it resumes."""
    _call("run", **locals())


@app.command()
@with_ingest_options
def ingest(
    data: Data,
    store: Store = defaults.STORE,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
    **ingest_options: Any,
) -> None:
    """Check and store the photos that are new or changed."""
    _call("ingest", **locals())


@app.command()
def train(
    store: Store = defaults.STORE,
    recipe: Recipe = "default",
    settings: Set = None,
    describe: Describe = None,
    name: Name = None,
    note: Note = None,
    track: Track = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
) -> None:
    """Train a model on the labelled businesses."""
    _call("train", **locals())


@app.command()
def tune(
    store: Store = defaults.STORE,
    recipe: Recipe = "default",
    settings: Set = None,
    space: Annotated[str | None, typer.Option(metavar="FILE", help="A YAML search space.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="How many settings to try.")] = defaults.TRIALS,
    name: Name = None,
    note: Note = None,
    track: Track = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
) -> None:
    """Search learning rate and architecture, and make a model of the winner."""
    _call("tune", **locals())


@app.command()
def score(
    store: Store = defaults.STORE,
    model: Model = None,
    settings: Set = None,
    photo_budget: Budget = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
) -> None:
    """Score the photos that the model has not scored."""
    _call("score", **locals())


@app.command()
def predict(
    store: Store = defaults.STORE,
    model: Model = None,
    output: Output = None,
    photo_budget: Budget = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
) -> None:
    """Turn photo scores into labels for each business."""
    _call("predict", **locals())


@app.command()
def report(
    store: Store = defaults.STORE,
    model: Model = None,
    output: Page = None,
    heat_maps: HeatMaps = False,
    as_json: Json = False,
) -> None:
    """Write an HTML report on the data and the model."""
    _call("report", **locals())


@app.command(context_settings={"ignore_unknown_options": True})  # Yelp's ids may start with a hyphen
def explain(
    business_id: Annotated[str, typer.Argument(metavar="BUSINESS_ID")],
    store: Store = defaults.STORE,
    model: Model = None,
    output: Page = None,
    heat_maps: HeatMaps = False,
    as_json: Json = False,
) -> None:
    """Show which photos gave a business its labels."""
    _call("explain", **locals())


@app.command()
def search(
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]", help="What the photos should show.")] = None,
    store: Store = defaults.STORE,
    label: Annotated[str | None, typer.Option(metavar="NAME", help="Rank by one of the model's labels.")] = None,
    top: Annotated[
        int | None,
        typer.Option(metavar="N", help=f"The most photos to list: {defaults.MATCHES}, or all with --per-business."),
    ] = None,
    business: Annotated[str | None, typer.Option(metavar="ID", help="Search one business's photos.")] = None,
    per_business: Annotated[int | None, typer.Option(metavar="N", help="The best N photos of each business.")] = None,
    model: Model = None,
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="A .csv, a .parquet or an .html contact sheet.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the photos that best fit a sentence or a label."""
    _call("search", **locals())


@app.command()
@with_ingest_options
def rescore(
    data: Data,
    store: Store = defaults.STORE,
    settings: Set = None,
    output: Output = None,
    photo_budget: Budget = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
    **ingest_options: Any,
) -> None:
    """The nightly job: ingest changes, score what is new, publish."""
    _call("rescore", **locals())


@app.command()
def evaluate(
    submission: Annotated[
        str, typer.Argument(metavar="SUBMISSION", help="Predictions: a .csv, an .xlsx, or a store's table.")
    ],
    truth: Annotated[str, typer.Option(metavar="FILE", help="The true labels.")],
    label_names: LabelNames = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Score a submission: mean F1, and figures for each label."""
    _call("evaluate", **locals())


@app.command()
def status(store: Store = defaults.STORE, settings: Set = None, as_json: Json = False) -> None:
    """Show what the store holds, and where work would run."""
    _call("status", **locals())


@app.command()
def models(store: Store = defaults.STORE, as_json: Json = False) -> None:
    """List the models, with their held-out figures."""
    _call("models", **locals())


@app.command()
def name(
    model: Annotated[str, typer.Argument(metavar="ID")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    store: Store = defaults.STORE,
    note: Note = None,
    as_json: Json = False,
) -> None:
    """Give a model a name or a note."""
    _call("name", **locals())


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Without it, A is judged against the serving model.")
    ] = None,
    store: Store = defaults.STORE,
    settings: Set = None,
    as_json: Json = False,
) -> None:
    """Judge two models on the same businesses, with today's labels."""
    _call("compare", **locals())


@app.command()
def promote(
    model: Annotated[str, typer.Argument(metavar="ID")],
    store: Store = defaults.STORE,
    if_better: Annotated[bool, typer.Option("--if-better", help="Only if it beats the serving model.")] = False,
    as_json: Json = False,
) -> None:
    """Choose the model that serves."""
    _call("promote", **locals())


@app.command()
def retrain(
    store: Store = defaults.STORE,
    settings: Set = None,
    name: Name = None,
    note: Note = None,
    track: Track = None,
    verbose: Verbose = False,
    dashboard: Dashboard = False,
    as_json: Json = False,
) -> None:
    """The weekly job: train again, and promote if that is better."""
    _call("retrain", **locals())


@app.command()
def review(
    store: Store = defaults.STORE,
    top: Annotated[int, typer.Option(metavar="N", help="How many of each to list.")] = defaults.REVIEW_ROWS,
    model: Model = None,
    output: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="An .xlsx sheet to fill in. Its photos go into an .html beside it."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the answers to check, and the businesses to label next."""
    _call("review", **locals())


@app.command()
def gc(
    store: Store = defaults.STORE,
    grace_hours: Annotated[
        int, typer.Option(min=0, help="Keep unused files this long: longer than any job runs.")
    ] = defaults.GRACE_HOURS,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be done, and do nothing.")] = False,
    as_json: Json = False,
) -> None:
    """Merge small files, and remove deleted photos and unused scores."""
    _call("gc", **locals())


def _call(command: str, as_json: bool, ingest_options: dict[str, Any] | None = None, **options: Any) -> None:
    """A command's parameters have the names of those of its function in the API."""
    show_logs()
    # A scheduler's SIGTERM then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Libraries print, and standard output is for the summary alone.
        with redirect_stdout(sys.stderr), _watching(options.pop("verbose", False), options.pop("dashboard", False)):
            summary = getattr(yelp_ray, command)(**_parsed(options | (ingest_options or {})))
    except (yelp_ray.YelpRayError, OSError) as error:
        print(f"error: {message_of(error)}", file=sys.stderr)
        raise typer.Exit(getattr(error, "exit_status", 1)) from None
    except Exception:
        print(without_secrets(traceback.format_exc()), file=sys.stderr)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(1) from None
    print(json.dumps(summary.as_dict()) if as_json else as_text(summary))
    garbage.freeze()  # at exit, Python would spend a second on collecting what torch and Ray have made


def _watching(verbose: bool, dashboard: bool) -> AbstractContextManager[None]:
    if not (verbose or dashboard):
        return nullcontext()
    from yelp_ray.cluster.session import session

    return session(verbose, dashboard)


def _parsed(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("settings"):
        from yelp_ray.recipes import parse_settings

        options["settings"] = parse_settings(options["settings"])
    if options.get("label_names") is not None:
        options["label_names"] = [name.strip() for name in options["label_names"].split(",")]
    if pairs := options.get("columns"):
        if not all("=" in pair for pair in pairs):
            raise yelp_ray.InputError("--column takes our name and then yours, as in business_id=venue.")
        options["columns"] = {ours.strip(): yours for ours, yours in (pair.split("=", 1) for pair in pairs)}
    return options


def main() -> None:
    app(prog_name="yelp-ray")


def main_for(command: str) -> None:
    """Run one command with this script's arguments, as the scripts in workflows/ do."""
    app([command, *sys.argv[1:]], prog_name="yelp-ray")
