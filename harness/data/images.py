"""Images travel as small `data:` URIs, so that shards and reports need no other file."""

import base64
import functools
import io

import numpy as np
from PIL import Image, ImageOps

from harness import storage
from harness.errors import UserError

_PREFIX = "data:image/jpeg;base64,"


def inline(value: str, folder: str, size: int, where: str) -> str:
    """The image at a URL, or at a path relative to `folder`, scaled to a square."""
    if value.startswith(_PREFIX):
        return value
    url = storage.join(folder, value) if storage.is_local(value) else value
    try:
        return _scaled(url, size, storage.fingerprint(url))
    except (OSError, Image.DecompressionBombError) as error:
        problem = "does not exist" if isinstance(error, FileNotFoundError) else "is not an image"
        raise UserError(f"{where}{url} {problem}. Paths are relative to the table.") from error


@functools.lru_cache(maxsize=256)
def _scaled(url: str, size: int, version: str) -> str:
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(storage.read_bytes(url))))
    buffer = io.BytesIO()
    image.convert("RGB").resize((size, size)).save(buffer, "JPEG", quality=90)
    return _PREFIX + base64.b64encode(buffer.getvalue()).decode()


def pixels(uri: str) -> np.ndarray:
    """Shape (3, size, size), from 0 to 1."""
    image = Image.open(io.BytesIO(base64.b64decode(uri.removeprefix(_PREFIX))))
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 255
