"""Reading tar and zip archives without unpacking them."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator

from yelp_ray.errors import InputError
from yelp_ray.store.location import Location

ARCHIVE_SUFFIXES = (".tgz", ".tar.gz", ".tar", ".zip")
_BUFFER_BYTES = 1 << 22

Members = Iterator[tuple[str, bytes]]


def read_members(archive: Location, wanted: Callable[[str], bool], max_bytes: int) -> Members:
    """The name and the first `max_bytes` of each wanted file.

    Names are never used as paths, and links are not followed.
    """
    reader = _read_zip if archive.name.lower().endswith(".zip") else _read_tar
    try:
        yield from reader(archive, wanted, max_bytes)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is damaged or cut short ({error}). Download or copy it again.") from error


def _read_zip(archive: Location, wanted: Callable[[str], bool], max_bytes: int) -> Members:
    with archive.filesystem.open_input_file(archive.path) as file, zipfile.ZipFile(file) as zipped:
        for entry in zipped.infolist():
            if not entry.is_dir() and wanted(entry.filename):
                with zipped.open(entry) as member:
                    yield entry.filename, member.read(max_bytes)


def _read_tar(archive: Location, wanted: Callable[[str], bool], max_bytes: int) -> Members:
    with archive.filesystem.open_input_stream(archive.path, None, _BUFFER_BYTES) as raw:
        # The gzip module, unlike tarfile's own decompression, checks the stream's length and checksum.
        stream = raw if archive.name.lower().endswith(".tar") else gzip.GzipFile(fileobj=raw, mode="rb")
        with tarfile.open(fileobj=stream, mode="r|") as tar:
            while entry := tar.next():
                if entry.isfile() and wanted(entry.name) and (member := tar.extractfile(entry)):
                    yield entry.name, member.read(min(entry.size, max_bytes))
                tar.members.clear()  # type: ignore[attr-defined]  # it would keep every header
            # tarfile takes a cut or damaged header for the end. The true end is a second block of zeros.
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("no end marker")
        while stream.read(_BUFFER_BYTES):
            pass
