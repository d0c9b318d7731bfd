"""Imports point one way, and the documented names work."""

import ast
import re
from pathlib import Path

import pytest
import typer

import yelp_ray
from yelp_ray.cli.commands import app
from yelp_ray.common.summary import Summary
from yelp_ray.ingest.options import IngestOptions
from yelp_ray.recipes.schema import Recipe

PACKAGE = Path(yelp_ray.__file__).parent
DOCS = [PACKAGE.parent / "README.md", *(PACKAGE.parent / "docs").glob("*.md")]

# A package may import those after it, and none before.
ORDER = ["cli", "api", "nightly", "tune", "train", "compare", "review", "search", "report", "predict", "score"]
ORDER += ["text", "ingest", "cluster", "recipes", "store", "vision", "validation", "business", "common"]
BANNED = {
    "report": {"ray", "cluster"},
    "recipes": {"ray"},
    "store": {"ray"},
    "vision": {"ray", "deltalake", "pydantic", "pandas", "business"},
    "validation": {"ray", "torch"},
    "business": {"ray", "torch"},
    "common": {"ray", "torch"},
}


def imports_of(package):
    """Our packages by their own names, and libraries by theirs."""
    names = set()
    for file in (PACKAGE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names |= {(prefix + alias.name).removeprefix("yelp_ray.").partition(".")[0] for alias in node.names}
    return names


@pytest.mark.parametrize("package", sorted(file.parent.name for file in PACKAGE.glob("*/__init__.py")))
def test_imports_point_one_way(package):
    assert not imports_of(package) & {*ORDER[: ORDER.index(package)], *BANNED.get(package, ())}


def test_a_stages_package_does_not_hide_the_function_of_its_name():
    for name in ("ingest", "train", "tune", "score", "predict", "report", "compare", "review"):
        __import__(f"yelp_ray.{name}.stage")
        assert callable(getattr(yelp_ray, name))


def test_every_command_option_function_key_and_path_in_the_docs_exists():
    text = "\n".join(file.read_text() for file in DOCS)
    commands = typer.main.get_command(app).commands
    for command, rest in re.findall(r"(?m)^yelp-ray (\w+)([^#\n]*)", text):
        flags = {flag for option in commands[command].params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", rest)) <= flags
    assert all(callable(getattr(yelp_ray, name)) for name in re.findall(r"\byelp_ray\.(\w+)\(", text))
    assert set(re.findall(r"--set (\w+)=", text)) - {"key"} <= set(Recipe.model_fields)
    assert set(re.findall(r"\bsummary\.(\w+)", text)) <= set(vars(Summary()))
    for path in re.findall(r"\b(?:yelp_ray|benchmarks|workflows|tests)/[\w/.-]*\w", text):
        assert (PACKAGE.parent / path).exists(), path


def test_the_command_line_has_each_of_ingests_options():
    for name in ("run", "ingest", "rescore"):
        options = {option.name for option in typer.main.get_command(app).commands[name].params}
        assert set(IngestOptions.__annotations__) <= options
