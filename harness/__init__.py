"""Train a model that writes one column of a table from the others."""

from importlib import import_module
from typing import Any

__all__ = ["UserError", "load"]

_HOMES = {"UserError": "harness.errors", "load": "harness.bundle"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `harness --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
