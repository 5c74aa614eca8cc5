"""Hugging Face data sets, named as `datasets:NAME[:CONFIG][@SPLIT]`."""

import os

from harness.data.table import Numbered, Request, read_objects
from harness.errors import UserError, import_extra

PREFIX = "datasets:"


def read(url: str, request: Request) -> Numbered:
    os.environ.setdefault("HF_UPDATE_DOWNLOAD_COUNTS", "0")  # Or it reports each use.
    datasets = import_extra("datasets", "datasets", url)
    address, _, split = url.removeprefix(PREFIX).partition("@")
    name, _, config = address.partition(":")
    try:
        rows = datasets.load_dataset(name, config or None, split=split or "train", streaming=True)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot open {url}: {' '.join(str(error).split())}") from error
    return read_objects(enumerate(rows, 1), url, request)
