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
    sent = value.startswith("data:")
    url = storage.join(folder, value) if storage.is_local(value) else value
    try:
        if sent:
            return _scaled(base64.b64decode(value.partition(",")[2]), size)
        return _read(url, size, storage.fingerprint(url))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        problem = "does not exist" if isinstance(error, FileNotFoundError) else "is not an image"
        shown = value[:30] if sent else url
        raise UserError(f"{where}{shown} {problem}. Paths are relative to the table.") from error


@functools.lru_cache(maxsize=256)
def _read(url: str, size: int, version: str) -> str:
    return _scaled(storage.read_bytes(url), size)


def _scaled(data: bytes, size: int) -> str:
    image = Image.open(io.BytesIO(data))
    if (image.format, image.mode, image.size, image.getexif()) != ("JPEG", "RGB", (size, size), {}):
        buffer = io.BytesIO()
        upright = ImageOps.exif_transpose(image).convert("RGB")
        upright.resize((size, size)).save(buffer, "JPEG", quality=90)
        data = buffer.getvalue()
    return _PREFIX + base64.b64encode(data).decode()


def pixels(uri: str) -> np.ndarray:
    """Shape (3, size, size), from 0 to 1."""
    image = Image.open(io.BytesIO(base64.b64decode(uri.removeprefix(_PREFIX))))
    return np.asarray(image, np.float32).transpose(2, 0, 1) / 255
