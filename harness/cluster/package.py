"""The code that is running now, edits included, as the files that infra/node/boot.sh installs."""

import base64
import hashlib
import io
import sys
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from harness.config import Recipe
from harness.errors import UserError
from harness.recipe import BUNDLED

DISTRIBUTION = "textgen-harness"
# torch pins its own GPU libraries, and the nodes' build of torch need not be this machine's.
_PINNED_BY_TORCH = ("nvidia-", "cuda-", "triton")


def code_files(recipe: Recipe) -> dict[str, bytes]:
    try:
        installed = metadata.distribution(DISTRIBUTION)
    except metadata.PackageNotFoundError:
        raise UserError(
            f"{DISTRIBUTION} is not installed, so its dependencies are unknown. "
            "In the project's folder, run: pip install -e ."
        ) from None
    stem = f"{DISTRIBUTION.replace('-', '_')}-{installed.version}"
    wheel = f"{stem}-py3-none-any.whl"
    extras = f"[{','.join(_extras(recipe))}]".removesuffix("[]")
    return {
        wheel: _wheel(installed, f"{stem}.dist-info"),
        "requirements.txt": f"./{wheel}{extras}\n".encode(),
        "constraints.txt": _constraints().encode(),
        "python-version": f"{sys.version_info.major}.{sys.version_info.minor}".encode(),
    }


def _extras(recipe: Recipe) -> list[str]:
    needed = {
        "deepspeed": recipe.train.zero,
        "pretrained": recipe.model.family == "pretrained" or recipe.model.image_backbone,
        "tensorboard": "tensorboard" in recipe.train.trackers,
    }
    return [extra for extra, wanted in needed.items() if wanted]


def _constraints() -> str:
    """Pins whatever the nodes install to the version here, without a build tag such as +cpu."""
    names = {canonicalize_name(found.name) for found in metadata.distributions()}
    return "".join(
        f"{name}=={Version(metadata.version(name)).public}\n"
        for name in sorted(names - {DISTRIBUTION})
        if not name.startswith(_PINNED_BY_TORCH)
    )


def _wheel(installed: metadata.Distribution, dist_info: str) -> bytes:
    """Packed from the imported files, since an installed copy has no source tree to build."""
    folders = {"harness": Path(__file__).parents[1], "harness/recipes": BUNDLED}
    files = {
        f"{inside}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for inside, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{dist_info}/{name}"] = (installed.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{dist_info}/RECORD"] = "".join([*record, f"{dist_info}/RECORD,,\n"]).encode()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
