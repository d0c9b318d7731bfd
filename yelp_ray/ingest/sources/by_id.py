"""Finding the files of a source whose tables give photo ids, as Yelp's own downloads do."""

import pandas as pd

from yelp_ray.common.errors import InputError
from yelp_ray.common.lookup import is_among
from yelp_ray.ingest.sources.photo_files import MISSING, stamp_of
from yelp_ray.ingest.sources.walk import list_folder
from yelp_ray.store.location import Location

UNLISTED = "named by no table"


def attach_files(links: pd.DataFrame, photos: Location) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    """A `Source`'s links, files and ignored files. An id is only looked up, and never opened as a path."""
    files = pd.DataFrame({"photo_id": links["photo_id"].unique()})
    expected, ignored = f"{photos}/" + files["photo_id"], {}
    if (info := photos.info()).is_file:
        files = files.assign(file=expected, stamp=stamp_of(info), archive=str(photos))
    else:
        listing = list_folder(photos)
        found, keys = listing.files(photos), files["photo_id"].str.normalize("NFC")
        is_listed = is_among(found["photo_id"], keys)
        ignored = {f"{photos}/{path}": rule for path, rule in listing.ignored.items()}
        ignored |= dict.fromkeys(found["file"][~is_listed], UNLISTED)
        found = found[is_listed]
        if len(clashes := found[found["photo_id"].duplicated(keep=False)]):
            first, second = clashes.sort_values(["photo_id", "file"])["file"].head(2)
            raise InputError(f"{first} and {second} have the same photo id. Remove or rename one.")
        matched = keys.to_frame().merge(found, on="photo_id", how="left")
        # The mark keeps the missing id `1.jpg` apart from the file of the id `1`.
        files = files.assign(
            file=matched["file"].fillna(expected + ".*"), stamp=matched["stamp"].fillna(MISSING), archive=""
        )
    return (
        links.drop_duplicates().merge(files[["photo_id", "file"]], on="photo_id"),
        files.drop_duplicates("file"),
        ignored,
    )
