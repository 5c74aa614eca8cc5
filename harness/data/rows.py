"""A row of a table as the model sees it, and what is known about its columns."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from harness.config import Kind
from harness.errors import UserError, choices

MAX_TEXT_CHARACTERS = 2_000_000
MAX_CONDITION_CHARACTERS = 10_000
MAX_CATEGORIES = 100_000

Conditions = dict[str, str | None]
"""Column to value. `None` is "not given"."""


@dataclass(frozen=True, slots=True)
class Row:
    text: str
    conditions: Conditions


class Column(BaseModel):
    kind: Kind
    values: list[str] = []
    """A category's labels, the words that keywords know, or those that several names share."""
    mean: float = 0.0
    deviation: float = 1.0
    drawn: bool = False
    """Keywords that the table lacks, and that are drawn from the text."""

    @cached_property
    def index(self) -> dict[str, int]:
        """A value's position, by its spelling and by its case-folded spelling."""
        folded = {value.casefold(): i for i, value in enumerate(self.values)}
        return folded | {value: i for i, value in enumerate(self.values)}

    def find(self, value: str) -> int | None:
        return self.index.get(value, self.index.get(value.casefold()))


class Schema(BaseModel):
    columns: dict[str, Column]
    lossless: bool
    synthetic: bool = False

    def check(self, given: Mapping[str, Any], where: str = "") -> Conditions:
        """A user's conditions in canonical form, with every column present."""
        conditions: Conditions = dict.fromkeys(self.columns)
        names = {column_key(name): name for name in self.columns}
        for key, cell in given.items():
            name = names.get(column_key(key))
            if name is None:
                raise UserError(
                    f"{key} is not a condition of this run. {choices(key, self.columns)}"
                )
            column = self.columns[name]
            value = conditions[name] = canonical(name, column.kind, cell, where)
            if column.kind == "category" and value is not None and column.find(value) is None:
                raise UserError(
                    f"{where}{name}={value} was not in the training data. "
                    + choices(value, column.values)
                )
        return conditions


def column_key(name: str) -> str:
    """Headers match whatever their case and spacing."""
    return " ".join(name.casefold().replace("_", " ").split())


def canonical(name: str, kind: Kind, cell: Any, where: str) -> str | None:
    """One spelling for the ways in which people and spreadsheets write the same value."""
    if isinstance(cell, list | tuple):
        cell = " ".join(map(str, cell))
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    value = str(cell).strip()
    if kind != "image" and len(value) > MAX_CONDITION_CHARACTERS:
        raise UserError(
            f"{where}{name} has {len(value):,} characters, and a condition may have "
            f"{MAX_CONDITION_CHARACTERS:,}. Shorten it."
        )
    if kind == "category":
        # Three zeros could be thousands, so 1.000 stays as it is.
        value = re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", value)
        if re.fullmatch(r"[０-９]+|-?\d\.\d+[eE]\+0\d", value) and float(value).is_integer():
            value = str(int(float(value)))
        value = value.lower() if value.lower() in ("true", "false") else value
    if kind == "number" and value:
        value = repr(_number(value, f"{where}{name}={value}"))
    return value or None


def _number(value: str, what: str) -> float:
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", value):
        raise UserError(f"{what} could hold thousands or decimals. Write it without a comma.")
    try:
        number = float(value.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{what} is not a number. Write it as in 1234.5, or leave the cell empty.")
    return number
