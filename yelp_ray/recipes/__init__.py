"""Recipes: the built-in ones, users' YAML files, and `--set` on top."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from yelp_ray.common.errors import InputError
from yelp_ray.common.text import decode_text
from yelp_ray.recipes.schema import OTHER_LABELS, Recipe, Resources, Stage
from yelp_ray.store.location import Location

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.yaml"))}

Overrides = Mapping[str, Any] | None
Schema = TypeVar("Schema", bound=BaseModel)


def load_recipe(name_or_file: str = "default", settings: Overrides = None) -> Recipe:
    keys = _read_keys(name_or_file) | dict(settings or {})
    for key in [key for key in keys if key.startswith("min_precision.")]:
        others = keys["min_precision"]
        others = others if isinstance(others, dict) else {OTHER_LABELS: others} if others else {}
        keys["min_precision"] = others | {key.partition(".")[2]: keys.pop(key)}
    return _validate(Recipe, keys, f"recipe {name_or_file}")


def load_resources(settings: Overrides = None) -> Resources:
    """The settings of a command that trains nothing."""
    return _validate(Resources, settings or {}, "--set")


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `key=value` assignments, whose values are YAML."""
    settings = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InputError(f"--set takes key=value, not {assignment!r}.")
        settings[key.strip().replace("-", "_")] = _parse_yaml(value, f"--set {key}")
    return settings


def read_yaml_mapping(file: Location) -> dict[str, Any]:
    if not file.info().is_file:
        raise InputError(f"There is no file {file}.")
    mapping = _parse_yaml(decode_text(file, file.read_bytes()), str(file))
    if not isinstance(mapping, dict):
        raise InputError(f"{file} must hold `key: value` lines.")
    return {str(key): value for key, value in mapping.items()}


def _read_keys(name_or_file: str) -> dict[str, Any]:
    """A file's keys override those of its `base`, a built-in recipe, which is `default` unless it names another."""
    file = Location.parse(BUILT_IN.get(name_or_file, name_or_file))
    if not file.exists():
        raise InputError(f"There is no recipe {name_or_file}. Give a YAML file or one of: {', '.join(BUILT_IN)}.")
    keys = read_yaml_mapping(file)
    if name_or_file == "default":
        return keys
    base = str(keys.pop("base", "default"))
    if base not in BUILT_IN:
        raise InputError(f"{file}: base must be one of: {', '.join(BUILT_IN)}.")
    return _read_keys(base) | keys


class _UniqueKeyLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise yaml.MarkedYAMLError(problem=f"{repeated[0]} is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def _parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from error


def _validate(schema: type[Schema], keys: Mapping[str, Any], where: str) -> Schema:
    try:
        return schema.model_validate(keys)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])).removesuffix(f".{OTHER_LABELS}")
        if (
            problem["type"] == "extra_forbidden"
            and schema is Resources
            and key.partition(".")[0] in Recipe.model_fields
        ):
            raise InputError(f"{where}: {key} belongs to a model. Give it to `train` or `run`.") from None
        if problem["type"] == "extra_forbidden":
            known = list((Stage if len(problem["loc"]) > 1 else schema).model_fields)
            close = difflib.get_close_matches(str(problem["loc"][-1]), known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(sorted(known))}."
            raise InputError(f"{where}: unknown key {key!r}. {hint}") from None
        subject = f"{key}={problem['input']!r}: " if key else ""
        raise InputError(f"{where}: {subject}{problem['msg'].removeprefix('Value error, ')}.") from None
