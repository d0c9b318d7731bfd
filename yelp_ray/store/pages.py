"""The record of each HTML page in a store: what it was made from, and which photos it shows."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from yelp_ray.store.location import Location

RECORD_SUFFIX = ".json"


@dataclass(frozen=True)
class PageRecord:
    photos: list[str]
    """So that `gc` can remove a page that shows a deleted photo."""
    inputs: str = ""
    """A hash of all that the page was made from."""


@dataclass(frozen=True)
class Pages:
    root: Location

    @property
    def report(self) -> Location:
        return self.root / "report.html"

    @property
    def explanations(self) -> Location:
        return self.root / "explanations"

    def all(self) -> Iterator[Location]:
        explanations = (self.root.at(entry.path) for entry in self.explanations.entries() if entry.extension == "html")
        return (page for page in (self.report, *explanations) if page.info().is_file)

    def record_of(self, page: Location) -> PageRecord | None:
        """None for a page that is missing, or of format 1."""
        file = self._record_file(page)
        return PageRecord(**file.read_json()) if file.exists() and page.exists() else None

    def write(self, page: Location, html: str, record: PageRecord) -> None:
        """A page that the user has sent elsewhere is theirs to look after."""
        is_ours = page == self.report or page.parent == self.explanations
        if is_ours:
            self._record_file(page).remove()
        page.write_bytes(html.encode())
        if is_ours:
            self._record_file(page).write_json(asdict(record))

    def remove(self, page: Location) -> None:
        page.remove()
        self._record_file(page).remove()

    def _record_file(self, page: Location) -> Location:
        return self.root / "pages" / (page.name + RECORD_SUFFIX)
