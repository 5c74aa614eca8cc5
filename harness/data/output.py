"""Write rows as CSV or JSON Lines, as they come."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import Any

from harness import storage
from harness.data.table import file_format
from harness.errors import UserError

_FORMULA = re.compile(r"(?![-+]?[\d.,]+$)(\s*[-+=@]|[\t\r])")


def write_table(url: str, rows: Iterable[dict[str, Any]]) -> None:
    if file_format(url) not in ("csv", "jsonl"):
        raise UserError(f"--output {url} must end in .csv or .jsonl.")
    if storage.exists(url):
        raise UserError(f"--output {url} exists. Remove it, or give another name.")
    spreadsheet = file_format(url) == "csv"
    # Excel reads UTF-8 only after a byte-order mark.
    encoding = "utf-8-sig" if spreadsheet else "utf-8"
    with storage.create(url) as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
        table, header = csv.writer(file, quoting=csv.QUOTE_ALL), None
        for row in rows:
            if not spreadsheet:
                file.write(json.dumps(row, default=str) + "\n")
                continue
            if header is None:
                header = dict.fromkeys(row)
                table.writerow(map(_as_text, header))
            if new := row.keys() - header.keys():
                raise UserError(f"Only later rows have {new.pop()!r}. Write a .jsonl file instead.")
            table.writerow(_as_text(row.get(name)) for name in header)


def _as_text(cell: Any) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell."""
    text = "" if cell is None else str(cell)
    return f"'{text}" if _FORMULA.match(text) else text
