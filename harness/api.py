"""`harness.train` and `harness.evaluate`, for scripts and notebooks."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness import bundle, job
from harness.data.source import records
from harness.evaluation import worker
from harness.evaluation.results import Result
from harness.recipe import build_recipe
from harness.writer import Writer

Table = str | os.PathLike[str] | Iterable[Mapping[str, Any]]
"""A path or URL, a DataFrame, a `datasets.Dataset`, or any rows that are mappings."""


def train(recipe: str | os.PathLike[str], **sections: Mapping[str, Any]) -> Writer:
    """Do what `harness train` does, in this process, and give the trained model.

    Each keyword is a section of the recipe. `data`'s `path` and `valid` take any `Table`:

        harness.train("transformer", data={"path": frame}, train={"minutes": 1})
    """
    layer = {
        section: {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in values.items()}
        for section, values in sections.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        for key, name in [("path", "table"), ("valid", "valid")]:
            if (table := layer.get("data", {}).get(key)) is not None:
                layer["data"][key] = _as_url(table, Path(folder, f"{name}.jsonl"))
        resolved = build_recipe(os.fspath(recipe), layer)
        job.run(resolved)
    return bundle.load(str(resolved.run.dir))


def evaluate(run: str | os.PathLike[str] | Writer, data: Table | None = None) -> Result:
    """Score a run's newest checkpoint on its validation rows or on `data`, and write the report."""
    url = run.folder.url if isinstance(run, Writer) else os.fspath(run)
    with tempfile.TemporaryDirectory() as folder:
        file = None if data is None else _as_url(data, Path(folder, "table.jsonl"))
        return worker.evaluate(url, file)


def _as_url(table: Table, scratch: Path) -> str:
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    with scratch.open("w") as file:
        file.writelines(json.dumps(dict(row), default=str) + "\n" for row in records(table))
    return str(scratch)
