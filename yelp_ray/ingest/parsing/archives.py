"""Reading tar and zip archives without unpacking them."""

import gzip
import io
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from yelp_ray.common.errors import InputError
from yelp_ray.store.location import Location

_TAR_SUFFIXES = (".tgz", ".tar.gz", ".tar")
ARCHIVE_SUFFIXES = (*_TAR_SUFFIXES, ".zip")
_BUFFER_BYTES = 1 << 22

Members = Iterator[tuple[str, bytes]]


def read_members(archive: Location, wanted: Callable[[str], bool], max_bytes: int) -> Members:
    """The name and the first `max_bytes` of each wanted file, also of those in a tar file inside a zip file.

    Names are never used as paths, and links are not followed.
    """
    try:
        if archive.name.lower().endswith(".zip"):
            yield from _read_zip(archive, wanted, max_bytes)
        else:
            with archive.filesystem.open_input_stream(archive.path, None) as raw:
                yield from _read_tar(raw, wanted, max_bytes)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{archive} is damaged or cut short ({error}). Download or copy it again.") from error
    except RuntimeError as error:  # zipfile's answer to a password, or to Windows' Deflate64
        raise InputError(f"{archive} cannot be read ({error}). Unpack it first.") from error


def _read_zip(archive: Location, wanted: Callable[[str], bool], max_bytes: int) -> Members:
    with archive.filesystem.open_input_file(archive.path) as file, zipfile.ZipFile(file) as zipped:
        for entry in zipped.infolist():
            is_tar = entry.filename.lower().endswith(_TAR_SUFFIXES) and "/._" not in f"/{entry.filename}"
            if not entry.is_dir() and (is_tar or wanted(entry.filename)):
                with zipped.open(entry) as member:
                    yield from (
                        _read_tar(member, wanted, max_bytes) if is_tar else [(entry.filename, member.read(max_bytes))]
                    )


def _read_tar(raw: Any, wanted: Callable[[str], bool], max_bytes: int) -> Members:
    stream: Any = io.BufferedReader(raw, _BUFFER_BYTES)
    # Yelp's .tar files are gzipped too. The gzip module, unlike tarfile's own, checks the length and checksum.
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream, mode="rb")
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
