"""Turn the cells of a user's tables into clean rows."""

import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from harness import storage
from harness.config import DataConfig, Kind
from harness.data import cleaning, demo, hub, images, yelp
from harness.data.rows import MAX_TEXT_CHARACTERS, Conditions, Schema, canonical, column_key
from harness.data.table import Cells, Request, list_files, read_table
from harness.errors import UserError

RATING = "stars"


@dataclass(slots=True)
class SourceRow:
    text: str
    conditions: Conditions
    """Without the keyword columns that the table lacks."""
    cells: Cells
    where: str
    """The start of a message about this row."""


def tables(url: str) -> list[str]:
    files = list_files(url)
    # The rest of Yelp's folder holds users, tips and businesses.
    return [file for file in files if yelp.is_reviews(file)] or files


def fingerprint(url: str | None) -> list[str]:
    if url is None:
        return [demo.VERSION]
    if url.startswith(hub.PREFIX):
        return [url]
    files = tables(url)
    files += [yelp.businesses_beside(file) for file in files if yelp.is_reviews(file)]
    return [storage.fingerprint(file) for file in files]


def read_rows(
    url: str | None, config: DataConfig, counts: Counter[str], *, to_split: bool = False
) -> Iterator[SourceRow]:
    """Rows with a text, from `url` or the demo corpus. `counts` gains those dropped, by reason."""
    optional = [name for name, kind in config.conditions.items() if kind == "keywords"]
    optional += [config.file_column] if config.file_column else []
    required = {config.text: "data.text"}
    required |= {name: "data.conditions" for name in config.conditions if name not in optional}
    if to_split and config.group and config.group not in optional:
        required.setdefault(config.group, "data.group")
    if to_split and config.min_polar_reviews:
        required.setdefault(RATING, "data.min_polar_reviews=0, or data.path")
    request = _request(config, required, optional)
    for file, where, cells in read_cells(url, request, counts, config.file_column):
        text = _as_text(cells[config.text], where)
        if len(text) > MAX_TEXT_CHARACTERS:
            raise UserError(
                f"{where}the text has {len(text):,} characters, and the limit is "
                f"{MAX_TEXT_CHARACTERS:,}. Split it into several rows."
            )
        cleaned = cleaning.clean(text, config)
        if not cleaned.strip():
            counts["no text"] += 1
        elif config.max_words and len(cleaned.split()) > config.max_words:
            counts["over data.max_words"] += 1
        else:
            counts["changed"] += cleaned != text
            yield SourceRow(cleaned, _conditions(cells, config, file, where), cells, where)


def read_prompts(
    url: str, config: DataConfig, schema: Schema, fixed: Cells
) -> Iterator[tuple[Cells, Cells]]:
    """The conditions and all the cells of each row. `fixed` conditions hold for every row."""
    taken = set(map(column_key, fixed))
    wanted = [name for name in config.conditions if column_key(name) not in taken]
    request = _request(config, dict.fromkeys(wanted, "its header"), [])
    request = replace(request, text=next(iter(wanted), config.text), stream=False, everything=True)
    for file, where, cells in read_cells(url, request, Counter()):
        given = _conditions({name: cells[name] for name in wanted}, config, file, where)
        schema.check(given, where)
        fills = {name: cells[name] for name in cleaning.PLACEHOLDERS if cells.get(name)}
        yield fills | given | fixed, cells


def records(table: Any) -> Iterable[Mapping[str, Any]]:
    """The rows of a DataFrame, or of anything else that yields mappings."""
    if hasattr(table, "iloc"):
        return table.astype(object).where(table.notna(), None).to_dict("records")
    return table


def _request(config: DataConfig, required: dict[str, str], optional: list[str]) -> Request:
    return Request(required, optional, config.text, config.encoding, config.plain_text == "stream")


def read_cells(
    url: str | None, request: Request, counts: Counter[str], file_column: str | None = None
) -> Iterator[tuple[str, str, Cells]]:
    if url is None:
        request.locate(["name", "stars", "text"], "Without data.path, the synthetic demo corpus")
        yield from (("", "The synthetic demo corpus: ", cells) for cells in demo.reviews(0))
        return
    if url.startswith(hub.PREFIX):
        yield from (("", f"{url}, row {n}: ", cells) for n, cells in hub.read(url, request))
        return
    for file in tables(url):
        read = yelp.read_joined if yelp.is_reviews(file) else read_table
        named = {file_column: posixpath.basename(file).split(".")[0]} if file_column else {}
        for number, cells in read(file, request, counts):
            yield file, f"{file}, row {number}: ", named | cells


def _as_text(cell: Any, where: str) -> str:
    if isinstance(cell, list | dict):
        raise UserError(f"{where}the text is a {type(cell).__name__}. Give each text its own row.")
    text = "" if cell is None else cell.decode() if isinstance(cell, bytes) else str(cell)
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError(f"{where}the text holds half a character. Remove its \\u escape.") from None
    return text


def _conditions(cells: Cells, config: DataConfig, file: str, where: str) -> Conditions:
    def read(name: str, kind: Kind) -> str | None:
        value = canonical(name, kind, cells[name], where)
        if kind == "image" and value:
            return images.inline(value, posixpath.dirname(file), config.image_size, where)
        return value

    return {name: read(name, kind) for name, kind in config.conditions.items() if name in cells}
