"""What every kind of source boils down to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.sources.photo_files import UNREADABLE, photos_in_archive
from yelp_ray.store.catalog import has_labels
from yelp_ray.store.location import Location

Unpack = Callable[[Location, Mapping[str, str]], Iterator[tuple[str, bytes]]]
"""Given the photo id under each wanted key of an archive, yields each key with its bytes. Workers call it."""


@dataclass
class Source:
    root: Location
    truth: pd.DataFrame
    """A row for each business and a column for each label: 1, 0, or NaN for unknown."""
    links: pd.DataFrame
    """`business_id`, `photo_id`, and the `file` that holds the photo."""
    files: pd.DataFrame
    """`file` (a URI), `photo_id`, `stamp` (or one of UNREADABLE), and the `archive` that it is in (or "").

    A file in an archive is named `archive/key`.
    """
    unpack: Unpack = photos_in_archive
    is_synthetic: bool = False
    allowed_hosts: Sequence[str] = ()
    ignored: dict[str, str] = field(default_factory=dict)
    """The rule that each other file, or whole folder, is ignored by."""

    @property
    def labelled(self) -> pd.Index:
        return self.truth.index[has_labels(self.truth)]

    @cached_property
    def labelled_without_photos(self) -> list[str]:
        return self.labelled[~is_among(self.labelled, self.labelled_links["business_id"])].to_list()

    @cached_property
    def labelled_links(self) -> pd.DataFrame:
        return self.links[is_among(self.links["business_id"], self.labelled)]

    def local_example(self) -> Location | None:
        """The folder or archive of one photo on this machine, which workers will have to see too."""
        found = self.files.loc[self.files["file"].str.startswith("/") & ~self.files["stamp"].isin(UNREADABLE), "file"]
        return Location.parse(found.iloc[0]).parent if len(found) else None
