"""One kind of path for a folder and for a bucket."""

import json
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from pyarrow import NativeFile, fs
from pyarrow.dataset import ParquetFileFormat

from yelp_ray.common.errors import InputError

Uri = str | os.PathLike[str]
S3Options = tuple[tuple[str, str | None], ...]

S3_SCHEME = "s3://"
JOB_FOLDER = "/runtime_resources/working_dir_files/"  # where Ray unpacks a job's code
# The SDK backs off exponentially, so this rides out an outage of a minute or two.
S3_ATTEMPTS = 12
S3_SILENCE_S = 30
_DELTA_RETRIES = {"max_retries": "100", "retry_timeout": "120s"}  # its own ten tries are over in five seconds


@dataclass(frozen=True)
class Location:
    """A file or folder. It pickles with its file system, so workers reach it as the driver does."""

    path: str
    filesystem: fs.FileSystem = field(compare=False, repr=False)

    @classmethod
    def parse(cls, uri: "Uri | Location") -> "Location":
        if isinstance(uri, Location):
            return uri
        text = os.fspath(uri)
        if text.startswith(S3_SCHEME):
            path = text.removeprefix(S3_SCHEME).rstrip("/")
            bucket = path.partition("/")[0]
            if not bucket or "@" in bucket or ":" in bucket:
                raise InputError("Write S3 locations as s3://bucket/prefix, with keys in the AWS variables.")
            return _on_s3(path, _s3_options(bucket))
        scheme, separator, _ = text.partition("://")
        if separator and scheme != "file":
            raise InputError(f"{scheme}:// is not supported. Give a local path or an s3:// URI.")
        return cls(str(Path(text.removeprefix("file://")).expanduser().resolve()), fs.LocalFileSystem())

    def __reduce__(self) -> tuple[Callable[..., "Location"], tuple[object, ...]]:
        """A pickled S3FileSystem loses its retries, so workers build their own from its options."""
        if self.is_local:
            return Location, (self.path, self.filesystem)
        return _on_s3, (self.path, self.filesystem.options)

    def __str__(self) -> str:
        return self.scheme + self.path

    def __truediv__(self, name: str) -> "Location":
        return self.at(f"{self.path}/{name}")

    def at(self, path: str) -> "Location":
        """Another path on the same file system."""
        return Location(path, self.filesystem)

    def at_uri(self, uri: str) -> "Location":
        return self.at(uri.removeprefix(self.scheme))

    @property
    def scheme(self) -> str:
        return "" if self.is_local else S3_SCHEME

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return self.at(self.path.rpartition("/")[0] or "/")

    def info(self) -> fs.FileInfo:
        try:
            return self.filesystem.get_file_info(self.path)
        except OSError as error:
            if "ACCESS_DENIED" in str(error):
                raise InputError(f"Access to {self} was denied. Check the AWS variables or the node's role.") from None
            raise

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return list(filter(_has_text_name, self.filesystem.get_file_info(selector)))

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_file(self.path) as file:  # which knows its size, and so allocates once
            return file.read()

    def open_start(self, size: int) -> NativeFile:
        """Open the first `size` bytes for random access. Told a size, a bucket needs no request to learn it."""
        return ParquetFileFormat().make_fragment(self.path, self.filesystem, file_size=size).open()

    def write_bytes(self, content: bytes) -> None:
        """Replace the file in one step: a reader sees the old content or the new."""
        if not self.is_local:
            with self.filesystem.open_output_stream(self.path, compression=None) as stream:
                stream.write(content)
            return
        self._replace_locally(lambda partial: partial.write_bytes(content))

    def copy_from(self, other: "Location") -> None:
        """As `write_bytes`, from a file on the same file system. A bucket copies it by itself."""
        if self.is_local:
            self._replace_locally(lambda partial: shutil.copyfile(other.path, partial))
        else:
            self.filesystem.copy_file(other.path, self.path)

    def _replace_locally(self, write: Callable[[Path], object]) -> None:
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            write(partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: object) -> None:
        self.write_bytes(json.dumps(value, indent=2).encode() + b"\n")

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            if self.info().is_file:
                self.filesystem.delete_file(self.path)
            else:
                self.filesystem.delete_dir(self.path)

    def delta_options(self) -> dict[str, str]:
        """What Delta Lake, which has its own S3 client, needs to reach the same server."""
        if self.is_local:
            return {}
        options = {"AWS_REGION": self.filesystem.region, **_DELTA_RETRIES}
        if endpoint := _s3_endpoint():
            options |= {
                "AWS_ENDPOINT_URL": endpoint,
                # With an endpoint, Delta would otherwise take keys from the variables alone, and not from ~/.aws.
                "AWS_FORCE_CREDENTIAL_LOAD": str(not os.environ.get("AWS_ACCESS_KEY_ID")).lower(),
                "AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower(),
            }
        return options


def require_lasting(location: Location) -> None:
    if location.is_local and JOB_FOLDER in location.path:
        raise InputError(
            f"{location.name} would be written into the job's working folder, which Ray deletes. "
            "Give an s3:// URI or an absolute path."
        )


def bucket_of(uri: str) -> str:
    """`s3://bucket`, or "" for a local path."""
    return S3_SCHEME + uri.split("/", 3)[2] if uri.startswith(S3_SCHEME) else ""


def _has_text_name(entry: fs.FileInfo) -> bool:
    """A stray file whose name is not UTF-8 cannot be one that a table names."""
    try:
        return bool(entry.path)
    except UnicodeDecodeError:
        return False


def _s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _bucket_region(bucket: str) -> str:
    return fs.resolve_s3_region(bucket)


class _Bucket(fs.S3FileSystem):
    def __init__(self, options: S3Options) -> None:
        super().__init__(
            **dict(options),
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=S3_ATTEMPTS),
            request_timeout=S3_SILENCE_S,
            allow_delayed_open=True,  # a small file then takes one request, not three
        )
        self.options = options


_bucket_with = cache(_Bucket)


def _on_s3(path: str, options: S3Options) -> Location:
    return Location(path, _bucket_with(options))


def _s3_options(bucket: str) -> S3Options:
    endpoint = _s3_endpoint()
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return (
        # With a custom endpoint, AWS must not be asked about the bucket.
        ("region", region or ("us-east-1" if endpoint else _bucket_region(bucket))),
        ("endpoint_override", endpoint),
        ("access_key", os.environ.get("AWS_ACCESS_KEY_ID") or None),
        ("secret_key", os.environ.get("AWS_SECRET_ACCESS_KEY") or None),
        ("session_token", os.environ.get("AWS_SESSION_TOKEN") or None),
    )
