"""Refusing a bad `--output` at the start, and not after hours of work."""

from yelp_ray.common.errors import InputError
from yelp_ray.ingest.parsing.tables import table_stem
from yelp_ray.ingest.sources import kaggle
from yelp_ray.ingest.sources.recognise import LABELS, PHOTOS
from yelp_ray.store.location import Location, Uri, require_lasting


def checked_destination(output: Uri | None, *inputs: Uri | None) -> Location | None:
    if output is None:
        return None
    file = Location.parse(output)
    require_lasting(file)
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder. Give --output a file name.")
    is_read = file.name.lower() in kaggle.TABLES or file in [Location.parse(uri) for uri in inputs if uri]
    # Under these two names, even a new file could be the next run's input.
    if (is_read and file.exists()) or table_stem(file.name) in (LABELS, PHOTOS):
        raise InputError(f"{file} has the name of one of a source's tables. Give --output another.")
    return file
