"""The record of each HTML page in a store: what it was made from, and which photos it shows."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

from yelp_ray.common.hashing import short_id
from yelp_ray.store.location import Location

RECORD_SUFFIX = ".json"
_OUR_PAGE = re.compile(r"(?:report|reports/[0-9a-f]{12}|explanations/\w*-[0-9a-f]{6})\.html")


@dataclass(frozen=True)
class PageRecord:
    photos: list[str]
    """So that `gc` can remove a page that shows a deleted photo."""
    inputs: str = ""
    """A hash of all that the page was made from."""


@dataclass(frozen=True)
class Pages:
    root: Location

    def report(self, candidate_id: str | None = None) -> Location:
        """That of the model that serves or, apart from it, of one that does not."""
        return self.root / (f"reports/{candidate_id}.html" if candidate_id else "report.html")

    def explanation(self, business_id: str, candidate_id: str | None) -> Location:
        words = re.sub(r"[^A-Za-z0-9]+", "_", business_id)[:40]
        key = short_id(business_id, candidate_id) if candidate_id else short_id(business_id)
        return self.root / "explanations" / f"{words}-{key[:6]}.html"

    def all(self) -> Iterator[Location]:
        entries = (entry for name in ("reports", "explanations") for entry in (self.root / name).entries())
        pages = (self.report(), *(self.root.at(entry.path) for entry in entries))
        return (page for page in pages if self._is_ours(page) and page.info().is_file)

    def _is_ours(self, page: Location) -> bool:
        return bool(_OUR_PAGE.fullmatch(page.path.removeprefix(f"{self.root.path}/")))

    def record_of(self, page: Location) -> PageRecord | None:
        """None for a page that is missing, of format 1, or whose record is damaged."""
        with suppress(FileNotFoundError, ValueError):
            return PageRecord(**self._record_file(page).read_json()) if page.exists() else None
        return None

    def write(self, page: Location, html: str, record: PageRecord) -> None:
        """A page that the user has sent elsewhere is theirs to look after."""
        is_ours = self._is_ours(page)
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
