"""Train a model that writes one column of a table from the others."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import evaluate, train
    from harness.bundle import load
    from harness.errors import UserError

__all__ = ["UserError", "evaluate", "load", "train"]

_HOMES = {"UserError": "errors", "evaluate": "api", "load": "bundle", "train": "api"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `harness --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_HOMES[name]}"), name)
