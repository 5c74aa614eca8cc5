"""Look at a table, and propose a recipe for it: `harness init`."""

import itertools
import json
import re
from collections import Counter
from dataclasses import dataclass

from harness import storage
from harness.config import Kind
from harness.data import hub, source
from harness.data.rows import canonical, column_key
from harness.data.table import Request
from harness.errors import UserError, choices

ROWS = 20_000
_FEW_VALUES = 50
_PATTERNS = {
    "image": r"(?i).+\.(jpe?g|png|webp|bmp|gif)",
    "number": r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?",
    "date": r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b.*",
    "address": r"\S+@\S+|https?://\S+",
}


@dataclass
class _Column:
    name: str
    values: list[str]

    @property
    def length(self) -> float:
        return sum(map(len, self.values)) / max(len(self.values), 1)

    def looks_like(self, what: str) -> bool:
        return all(re.fullmatch(_PATTERNS[what], value) for value in self.values)

    def judge(self) -> tuple[Kind | None, str]:
        """The likely kind, or None to leave the column out, and why."""
        distinct, words = len(set(self.values)), column_key(self.name).split()
        unique = distinct > 0.9 * len(self.values)
        if distinct < 2:
            return None, "it does not vary"
        if self.looks_like("image"):
            return "image", "paths of images"
        if self.looks_like("date") or self.looks_like("address"):
            return None, "dates or addresses"
        counts_up = self.values == [
            str(i + (self.values[0] == "1")) for i in range(len(self.values))
        ]
        one_word = all(" " not in value for value in self.values) and not self.looks_like("number")
        if "id" in words or counts_up or (unique and one_word):
            return None, "an identifier"
        if {"keywords", "keyword", "tags"} & set(words):
            return "keywords", "its name says so"
        if distinct <= min(_FEW_VALUES, len(self.values) / 2) and not (
            distinct > 12 and (self.looks_like("number") or not one_word)
        ):
            return "category", f"{distinct} values"
        if self.looks_like("number"):
            return "number", "numbers"
        return "text", f"{distinct:,} values"


def propose_recipe(url: str, text: str | None = None, encoding: str = "utf-8") -> str:
    columns = _read_columns(url, encoding)
    prose = [c for c in columns.values() if not any(map(c.looks_like, _PATTERNS))]
    text = text or max(prose or columns.values(), key=lambda column: column.length).name
    if text not in columns:
        raise UserError(f"--text {text} is not a column of {url}. {choices(text, columns)}")
    judged = {name: column.judge() for name, column in columns.items() if name != text}
    kinds = {name: kind for name, (kind, _) in judged.items() if kind}
    # Held-out rows should have names that training never saw, as the user's prompts will.
    repeated = (n for n, k in kinds.items() if k in ("text", "image") and _has_groups(columns[n]))
    lines = [
        "# Proposed by `harness init`. Check the columns, then train it.",
        "extends: transformer",
        "data:",
        f"  path: {_quoted(url if url.startswith(hub.PREFIX) else storage.absolute(url))}",
        f"  encoding: {_quoted(encoding)}",
        f"  text: {_quoted(text)}  # The column to write.",
        "  # What to write it from. Kinds: text, category, number, keywords, image.",
        "  conditions:" + " {}" * (not kinds),
        *(
            f"    {_quoted(name)}: {kind}  # {why}"
            if kind
            else f"    # {_quoted(name)} is left out: {why}"
            for name, (kind, why) in judged.items()
        ),
        f"  group: {_quoted(next(repeated, None))}  # Never in both training and validation.",
        "train:",
        "  # minutes: 10  # Left out, 2 minutes or 8 passes over the rows, whichever is less.",
        "evaluate:",
        "  prompts: []  # Conditions to show in the report. Left empty, held-out ones.",
    ]
    return "\n".join(lines) + "\n"


def _read_columns(url: str, encoding: str) -> dict[str, _Column]:
    columns: dict[str, _Column] = {}
    rows = source.read_cells(url, Request({}, encoding=encoding, everything=True), Counter())
    for _, _, cells in itertools.islice(rows, ROWS):
        for name, cell in cells.items():
            column = columns.setdefault(name.strip(), _Column(name.strip(), []))
            if value := canonical(name, "category", None if cell is None else str(cell)[:1000], ""):
                column.values.append(value)
    if not any(column.values for column in columns.values()):
        raise UserError(f"{url} is empty. Give a table with a header and rows.")
    return columns


def _has_groups(column: _Column) -> bool:
    return _FEW_VALUES <= len(set(column.values)) <= len(column.values) / 2


def _quoted(value: str | None) -> str:
    return json.dumps(value, ensure_ascii=bool(value and not value.isprintable()))
