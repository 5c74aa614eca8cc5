"""Stream the named columns of a user's files, as people really save them."""

import csv
import io
import itertools
import json
import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any
from zipfile import BadZipFile

from harness import storage
from harness.data.rows import MAX_TEXT_CHARACTERS, column_key
from harness.errors import UserError, choices

SEPARATORS = ",;\t|"
HEADER_ROWS = 30
"""How far down a header is looked for."""
STREAM_CHARACTERS = 8192

Cells = dict[str, Any]
Numbered = Iterator[tuple[int, Cells]]


@dataclass(frozen=True)
class Request:
    """Which columns to read, and how."""

    required: dict[str, str]
    """Column to the setting that names it."""
    optional: Sequence[str] = ()
    text: str = "text"
    """The column that a plain text file fills."""
    encoding: str = "utf-8"
    stream: bool = False
    everything: bool = False
    """Read the columns that were not asked for too."""

    def match(self, header: Iterable[Any]) -> dict[str, list[int]]:
        """Where each wanted column stands. An exact name wins over one in another case."""
        names = ["" if name is None else str(name) for name in header]
        found = {
            wanted: [i for i, name in enumerate(names) if name == wanted]
            or [i for i, name in enumerate(names) if column_key(name) == column_key(wanted)]
            for wanted in [*self.required, *self.optional]
        }
        return {wanted: places for wanted, places in found.items() if places}

    def locate(self, header: Sequence[Any], url: str) -> dict[str, int]:
        found = self.match(header)
        names = [str(name).strip()[:40] for name in header if name not in (None, "")]
        for wanted, setting in self.required.items():
            if wanted not in found:
                raise UserError(
                    f"{url} has no column {wanted!r}. Set {setting} to columns that it has. "
                    + choices(wanted, names)
                )
        if self.optional and not found:
            raise UserError(f"{url} has none of the columns {', '.join(self.optional)}. Add one.")
        for wanted, places in found.items():
            if len(places) > 1:
                raise UserError(f"{url} has {len(places)} columns named {wanted!r}. Rename one.")
        return self.places(header)

    def places(self, header: Sequence[Any]) -> dict[str, int]:
        names = {places[0]: wanted for wanted, places in self.match(header).items()}
        for i, name in enumerate(header if self.everything else []):
            if i not in names and name not in (None, ""):
                names[i] = f"{name} ({i + 1})" if str(name) in names.values() else str(name)
        return {name: i for i, name in sorted(names.items())}


def list_files(url: str) -> list[str]:
    """The tables that a file, folder or glob names. A path that exists is never a glob."""
    if storage.is_folder(url):
        files = [storage.join(url, n) for n in storage.names(url) if file_format(n) in _READERS]
    else:
        files = [url] if storage.exists(url) else storage.glob(url)
    if not files:
        raise UserError(f"There is no table at {url}. Check the path. {_FORMATS}")
    return files


def file_format(url: str) -> str:
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", posixpath.basename(url).lower())
    return posixpath.splitext(name)[1].lstrip(".")


def read_table(url: str, request: Request, counts: Counter[str]) -> Numbered:
    """Each row's number and cells. Rows that hold no data are counted, by reason."""
    reader = _READERS.get(file_format(url))
    if reader is None:
        raise UserError(f"The name of {url} does not say what it holds. Rename it. {_FORMATS}")
    try:
        with storage.stream(url) as file:
            yield from reader(file, url, request, counts)
    except UnicodeError:
        raise UserError(
            f"{url}, line {_first_undecodable(url, request.encoding)}, is not {request.encoding} "
            "text. Save it as UTF-8, or set data.encoding, for example to cp1252 or utf-16."
        ) from None
    except (EOFError, BadZipFile, zlib.error, ValueError, OSError) as error:
        raise UserError(f"Cannot read {url}: {error}. Save or download it again.") from error


def _first_undecodable(url: str, encoding: str) -> int:
    with storage.stream(url) as file:
        lines = io.TextIOWrapper(file, encoding, errors="replace")
        return next((n for n, line in enumerate(lines, 1) if "\ufffd" in line), 1)


def _decode(file: IO[bytes], request: Request) -> IO[str]:
    utf8 = request.encoding.lower() in ("utf-8", "utf8")
    try:
        return io.TextIOWrapper(file, "utf-8-sig" if utf8 else request.encoding)
    except LookupError:
        raise UserError(
            f"data.encoding={request.encoding} is unknown. Try utf-8 or cp1252."
        ) from None


def _filled(row: Iterable[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in row)


def _header_fitness(row: Sequence[Any], request: Request) -> tuple[int, int]:
    """The header has the most wanted names. Failing that, the fullest row is shown as it."""
    found = len(request.match(row))
    return found, 0 if found else _filled(row)


def _below_header(
    rows: Iterator[tuple[int, Sequence[Any]]], url: str, request: Request, counts: Counter[str]
) -> Numbered:
    head = list(itertools.islice(rows, HEADER_ROWS))
    if not any(_filled(row) for _, row in head):
        return
    start = max(range(len(head)), key=lambda i: _header_fitness(head[i][1], request))
    header = head[start][1]
    places = request.locate(header, url)
    counts["above the header"] += sum(_filled(row) > 0 for _, row in head[:start])
    for number, row in itertools.chain(head[start + 1 :], rows):
        if len(row) > len(header) and _filled(row[len(header) :]):
            raise UserError(
                f"{url}, row {number}, has {len(row)} cells, and the header has {len(header)}. "
                "Put quotes around cells that contain the separator."
            )
        if not any(row) and not _filled(row):
            counts["blank"] += 1
        elif row == header and len(header) > 1:
            counts["repeated header"] += 1
        else:
            yield number, {name: row[i] if i < len(row) else None for name, i in places.items()}


def _read_separated(file: IO[bytes], url: str, request: Request, counts: Counter[str]) -> Numbered:
    csv.field_size_limit(MAX_TEXT_CHARACTERS)
    lines = _decode(file, request)
    head = list(itertools.islice(lines, HEADER_ROWS))
    tabs = file_format(url) == "tsv"

    def rows(
        separator: str, source: Iterable[str], **options: Any
    ) -> Iterator[tuple[int, list[str]]]:
        reader, number = csv.reader(source, delimiter=separator, **options), 1
        try:
            for row in reader:
                yield number, row
                number = reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{url}, row {number}: {error}. A cell may have {MAX_TEXT_CHARACTERS:,} "
                'characters, and one with quotes is written as "a ""quoted"" word".'
            ) from None

    def fitness(separator: str) -> tuple[int, ...]:
        table = [row for _, row in rows(separator, head) if row]
        named = max((len(request.match(row)) for row in table), default=0)
        # With no names to go by, the separator is the one that gives most rows one width.
        widths = Counter(len(row) for row in table if len(row) > 1)
        width, alike = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
        return named, alike, width

    separator = max(("\t" if tabs else "") + SEPARATORS, key=fitness)
    # A space after each separator is layout only if the header and most rows have it.
    table = [row for _, row in rows(separator, head) if len(row) > 1 and _filled(row)]
    header = max(table, key=lambda row: _header_fitness(row, request), default=["", ""])
    spaced = sum(row[1].startswith(" ") for row in table if row is not header)
    padded = header[1].startswith(" ") and spaced >= len(table) / 2
    source: Iterable[str] = itertools.chain(head, lines)
    if separator == "\t":
        source = _quote_bare_cells(source)
    yield from _below_header(
        rows(separator, source, strict=True, skipinitialspace=padded), url, request, counts
    )


def _quote_bare_cells(lines: Iterable[str]) -> Iterator[str]:
    """Many tab-separated files quote nothing, so a cell such as `"Best" pizza` is meant as is."""
    bare = re.compile(r'(?<![^\t])"(?:[^"\t]|"")*+"[^\t\n][^\t\n]*')
    inside_quotes = False
    for line in lines:
        if not inside_quotes:
            line = bare.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line)
        quotes = re.sub(r'(?<![^\t])[^"\t][^\t]*', "", line) if not inside_quotes else line
        inside_quotes ^= quotes.count('"') % 2 == 1
        yield line


def _read_xlsx(file: IO[bytes], url: str, request: Request, counts: Counter[str]) -> Numbered:
    import openpyxl

    def fitness(sheet: Any) -> tuple[int, int]:
        head = sheet.iter_rows(max_row=HEADER_ROWS, values_only=True)
        return max((_header_fitness(row, request) for row in head), default=(0, 0))

    sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    best = max(sheets, key=fitness)
    for sheet in sheets:
        if sheet is best or 0 < fitness(best)[0] == fitness(sheet)[0]:
            rows = enumerate(sheet.iter_rows(values_only=True), 1)
            yield from _below_header(rows, url, request, counts)


def _read_parquet(file: IO[bytes], url: str, request: Request, counts: Counter[str]) -> Numbered:
    import pyarrow.parquet as pq

    table = pq.ParquetFile(file)
    header = table.schema_arrow.names
    columns = {name: header[i] for name, i in request.locate(header, url).items()}
    batches = table.iter_batches(1024, columns=list(set(columns.values())))
    for number, row in enumerate(itertools.chain.from_iterable(b.to_pylist() for b in batches), 1):
        yield number, {name: row[column] for name, column in columns.items()}


def _read_json(file: IO[bytes], url: str, request: Request, counts: Counter[str]) -> Numbered:
    """One object a line, or one array of objects."""
    lines = _decode(file, request)
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    first = next(numbered, None)
    if first is None:
        return

    def parse(number: int, text: str) -> Any:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            row = number + text.rstrip()[: error.pos].count("\n")
            raise UserError(
                f"{url}, row {row}, is not valid JSON: {error.msg}. Correct it."
            ) from None

    objects: Iterator[tuple[int, Any]]
    if first[1].lstrip().startswith("["):
        objects = enumerate(parse(first[0], first[1] + lines.read()), 1)
    else:
        objects = ((n, parse(n, line)) for n, line in itertools.chain([first], numbered))
    yield from read_objects(objects, url, request)


def read_objects(objects: Iterator[tuple[int, Any]], url: str, request: Request) -> Numbered:
    # An object may leave out a key, so a column is missing only if the first rows all lack it.
    head = list(itertools.islice(objects, 1000))
    keys = {column_key(k): k for _, row in head if isinstance(row, dict) for k in row}
    present = list(request.locate(list(keys.values()), url)) if head else []
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for number, row in itertools.chain(head, objects):
        if not isinstance(row, dict):
            raise UserError(f'{url}, row {number}, is not an object such as {{"text": "…"}}.')
        if (header := tuple(row)) not in layouts:
            layouts[header] = {n: header[i] for n, i in request.places(header).items()}
        yield number, dict.fromkeys(present) | {n: row[key] for n, key in layouts[header].items()}


def _read_plain(file: IO[bytes], url: str, request: Request, counts: Counter[str]) -> Numbered:
    request.locate([request.text], url)
    lines = _decode(file, request)
    if not request.stream:
        for number, line in enumerate(lines, 1):
            yield number, {request.text: line.removesuffix("\n")}
        return
    pieces = iter(lambda: lines.read(STREAM_CHARACTERS) + lines.readline(STREAM_CHARACTERS), "")
    for number, piece in enumerate(pieces, 1):
        yield number, {request.text: piece}


_READERS: dict[str, Callable[[IO[bytes], str, Request, Counter[str]], Numbered]] = {
    "csv": _read_separated,
    "tsv": _read_separated,
    "jsonl": _read_json,
    "ndjson": _read_json,
    "json": _read_json,
    "parquet": _read_parquet,
    "xlsx": _read_xlsx,
    "txt": _read_plain,
}
_FORMATS = f"Tables end in .{', .'.join(_READERS)}, and may be compressed."
