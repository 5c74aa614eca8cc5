"""The only place that opens a URL. Local paths and fsspec URLs behave alike."""

import errno
import functools
import hashlib
import json
import logging
import os
import posixpath
import re
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, TypeVar

import fsspec
from fsspec import AbstractFileSystem

from harness.errors import HarnessError, UserError

log = logging.getLogger(__name__)

OUTAGE_SECONDS = 120.0
LINK_SECONDS = 6 * 3600  # A link signed by an instance role lasts no longer.
_S3_OPTIONS: dict[str, Any] = {
    "use_listings_cache": False,  # Other machines write to the same folders.
    "config_kwargs": {"connect_timeout": 5, "read_timeout": 15, "signature_version": "s3v4"},
}
_TRANSIENT_ERRNOS = {errno.EBUSY, errno.EIO, errno.ETIMEDOUT, getattr(errno, "EREMOTEIO", 121)}

P = ParamSpec("P")
T = TypeVar("T")


class StorageError(HarnessError):
    """The storage is full, or did not answer for `OUTAGE_SECONDS`."""


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def join(url: str, *parts: str) -> str:
    return posixpath.join(url, *parts)


def absolute(url: str) -> str:
    return _locate(url)[1] if is_local(url) else url.rstrip("/")


def _locate(url: str) -> tuple[AbstractFileSystem, str]:
    if is_local(url):
        return fsspec.filesystem("file"), os.path.abspath(
            os.path.expanduser(url.removeprefix("file://"))
        )
    try:
        return fsspec.url_to_fs(url, **(_S3_OPTIONS if url.startswith("s3://") else {}))
    except (ValueError, ImportError) as error:
        raise UserError(f"Cannot open {url}: {error}. Give a local path or s3://…") from error


def _is_transient(error: Exception) -> bool:
    from aiohttp import ClientError
    from botocore import exceptions as aws

    network = (aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError, ClientError)
    return isinstance(error, (*network, ConnectionError, TimeoutError)) or (
        isinstance(error, OSError) and error.errno in _TRANSIENT_ERRNOS
    )


def _explain(url: str, error: Exception) -> Exception:
    from botocore import exceptions as aws

    if "NoSuchBucket" in str(error.__cause__) or "bucket does not exist" in str(error):
        return UserError(f"The bucket of {url} does not exist. Create it, or correct the URL.")
    if isinstance(error, (PermissionError, aws.NoCredentialsError, aws.PartialCredentialsError)):
        fix = "its permissions" if is_local(url) else "your AWS credentials and the bucket's policy"
        return UserError(f"Access to {url} was refused ({error}). Check {fix}.")
    if isinstance(error, (NotADirectoryError, FileExistsError, aws.ParamValidationError)):
        return UserError(f"Cannot use {url}: {error}. Give another location.")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageError(f"No space left for {url}. Free some, then run the command again.")
    return error


def _patiently(url: str, action: Callable[[], T]) -> T:
    """Outlast an outage, and turn what the user can fix into a message that names the URL."""
    deadline, pause = time.monotonic() + OUTAGE_SECONDS, 0.25
    while True:
        try:
            return action()
        except Exception as error:
            if is_local(url) and isinstance(error, FileNotFoundError):
                raise
            if is_local(url) or not _is_transient(error):
                explained = _explain(url, error)
                if explained is error:
                    raise
                raise explained from error
            if time.monotonic() > deadline:
                raise StorageError(f"{url} has not answered for too long: {error}") from error
            log.warning("%s does not answer; trying again", url)
            time.sleep(pause)
            pause = min(2 * pause, 4)


def _operation(
    function: Callable[Concatenate[AbstractFileSystem, str, P], T],
) -> Callable[Concatenate[str, P], T]:
    """Make a function of (filesystem, path) a patient function of a URL."""

    @functools.wraps(function)
    def by_url(url: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        fs, path = _locate(url)
        return _patiently(url, lambda: function(fs, path, *args, **kwargs))

    return by_url


@_operation
def read_bytes(fs: AbstractFileSystem, path: str) -> bytes:
    return fs.cat_file(path)


@_operation
def write_bytes(
    fs: AbstractFileSystem, path: str, data: bytes, content_type: str | None = None
) -> None:
    """Write a whole file. Readers see all of it or none of it."""
    if "file" not in fs.protocol:
        fs.pipe_file(path, data, **({"ContentType": content_type} if content_type else {}))
        return
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def read_json(url: str) -> Any:
    try:
        return json.loads(read_bytes(url))
    except ValueError as error:
        raise UserError(f"{url} is damaged: {error}. Restore it from a copy.") from error


def write_json(url: str, value: Any) -> None:
    write_bytes(url, json.dumps(value, indent=1).encode(), "application/json")


@_operation
def _kind(fs: AbstractFileSystem, path: str) -> str | None:
    # Unlike fs.exists, this does not mistake an outage or a refusal for a missing file.
    try:
        return fs.info(path)["type"]
    except (FileNotFoundError, NotADirectoryError):
        return None


def exists(url: str) -> bool:
    return _kind(url) is not None


def is_folder(url: str) -> bool:
    return _kind(url) == "directory"


@_operation
def names(fs: AbstractFileSystem, path: str) -> list[str]:
    """What a folder holds, without hidden files. A missing folder holds nothing."""
    try:
        entries = fs.ls(path, detail=False)
    except FileNotFoundError:
        return []
    found = (posixpath.basename(entry.rstrip("/")) for entry in entries)
    return sorted(name for name in found if not name.startswith("."))


@_operation
def glob(fs: AbstractFileSystem, path: str) -> list[str]:
    found = sorted(
        name for name, info in fs.glob(path, detail=True).items() if info["type"] == "file"
    )
    return found if "file" in fs.protocol else [fs.unstrip_protocol(name) for name in found]


@_operation
def remove(fs: AbstractFileSystem, path: str) -> None:
    """Remove a file or a folder. Someone else may be removing it too."""
    if "file" not in fs.protocol and re.search(r"[*?\[]", path):
        # fs.rm would read the path as a glob.
        for file in fs.find(path):
            fs.rm_file(file)
        return
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)


@_operation
def fingerprint(fs: AbstractFileSystem, path: str) -> str:
    """Changes with a file's content. On S3 it costs no download."""
    if tag := fs.info(path).get("ETag"):
        return tag.strip('"')
    with fs.open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


@_operation
def link(fs: AbstractFileSystem, path: str) -> str:
    """An address that a browser can open."""
    if "s3" in fs.protocol:
        if not fs.s3.meta.config.s3 and fs.s3.meta.endpoint_url.endswith(".amazonaws.com"):
            # The global host redirects to a new bucket's region, which breaks the signature.
            regional = _S3_OPTIONS["config_kwargs"] | {"s3": {"addressing_style": "virtual"}}
            fs = fsspec.filesystem("s3", config_kwargs=regional)
        return fs.sign(path, expiration=LINK_SECONDS)
    return path if "file" in fs.protocol else fs.unstrip_protocol(path)


@contextmanager
def create(url: str) -> Iterator[IO[bytes]]:
    """Write a file of any size, compressed as its name says. It appears only once it is whole."""
    fs, path = _locate(url)
    with tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "draft")
        with fsspec.open(draft, "wb", compression=fsspec.utils.infer_compression(path)) as file:
            yield file
        if is_local(url):
            _patiently(url, lambda: fs.makedirs(os.path.dirname(path), exist_ok=True))
        _patiently(url, lambda: fs.put_file(draft, path))


@contextmanager
def stream(url: str) -> Iterator[IO[bytes]]:
    """Read a file of any size, decompressed as its name says."""
    fs, path = _locate(url)
    with _patiently(url, lambda: fs.open(path, "rb")) as file:
        if cache := getattr(file, "cache", None):
            fetch = cache.fetcher
            cache.fetcher = lambda start, end: _patiently(url, lambda: fetch(start, end))
        compression = fsspec.utils.infer_compression(path)
        yield fsspec.compression.compr[compression](file, mode="rb") if compression else file
