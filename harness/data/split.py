"""Filter a table's rows, and divide them into training and validation."""

import hashlib
import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from harness.config import DataConfig
from harness.data import yelp
from harness.data.rows import Conditions, Row, canonical
from harness.data.shards import Split
from harness.data.source import RATING, SourceRow, read_rows
from harness.data.spool import Spool
from harness.errors import UserError

MAX_VALID_ROWS = 5000


class _Record(NamedTuple):
    text: str
    conditions: Conditions
    rank: int
    """A hash that the rows of a group share. The lowest ranks are held out."""
    business: str | None


class SplitTable:
    """`data.path` and `data.valid`, read once and then as often as needed from the local disk."""

    def __init__(self, config: DataConfig, counts: Counter[str]) -> None:
        self._config = config
        self._main, self._valid = Spool(), Spool()
        self._kept: set[str | None] | None = None
        self._last_held_out = -1
        self._read_main(counts)
        if config.valid:
            for row in read_rows(config.valid, config, counts):
                self._add(self._valid, _Record(row.text, row.conditions, 0, None))
            _require_rows(self._valid.rows, f"data.valid={config.valid}", config)
        elif config.plain_text == "stream":
            self._hold_out_the_end()
        else:
            self._hold_out_groups()

    def rows(self, split: Split) -> Iterator[Row]:
        """In shuffled order."""
        if split == "valid" and self._valid.rows:
            return (Row(*record[:2]) for record in self._valid.read(self._config.seed))
        return (
            Row(record.text, record.conditions)
            for record in self._records(self._config.seed)
            if (record.rank <= self._last_held_out) == (split == "valid")
        )

    def close(self) -> None:
        self._main.close()
        self._valid.close()

    @staticmethod
    def _add(spool: Spool, record: _Record) -> None:
        size = len(record.text) + sum(len(value or "") for value in record.conditions.values())
        spool.add(tuple(record), size)

    def _records(self, seed: int | None = None) -> Iterator[_Record]:
        records = map(_Record._make, self._main.read(seed))
        return (r for r in records if self._kept is None or r.business in self._kept)

    def _read_main(self, counts: Counter[str]) -> None:
        config = self._config
        polar: Counter[tuple[str | None, bool]] = Counter()
        for row in read_rows(config.path, config, counts, to_split=True):
            group = self._group(row)
            business = row.cells.get(yelp.ID, group)
            # Equal texts go to the same side, even where there are no groups.
            key = f"{config.seed} {group or row.text}".encode(errors="replace")
            rank = int.from_bytes(hashlib.blake2b(key, digest_size=8).digest())
            self._add(self._main, _Record(row.text, row.conditions, rank, business))
            if config.min_polar_reviews:
                stars = float(canonical(RATING, "number", row.cells[RATING], row.where) or 3)
                polar[business, stars > 3] += stars != 3
        _require_rows(self._main.rows, f"data.path={config.path}", config)
        if least := config.min_polar_reviews:
            self._kept = {b for b, _ in polar if min(polar[b, True], polar[b, False]) >= least}
            kept = sum(1 for _ in self._records())
            counts["too few positive or negative reviews"] += self._main.rows - kept
            if not kept:
                raise UserError(
                    f"No business in {config.path} has data.min_polar_reviews={least} positive "
                    "reviews and as many negative ones. Lower it; 0 keeps all."
                )

    def _group(self, row: SourceRow) -> str | None:
        name = self._config.group
        group = name and canonical(name, "category", row.cells.get(name), row.where)
        return group.casefold() if group else None

    def _hold_out_groups(self) -> None:
        config = self._config
        most = 5 * config.valid_groups if config.valid_groups else MAX_VALID_ROWS
        sizes: dict[int, int] = {}  # Rows of the lowest ranks only, which keeps memory flat.
        highest: list[int] = []
        total = 0
        for record in self._records():
            total += 1
            if record.rank not in sizes:
                heapq.heappush(highest, -record.rank)
            sizes[record.rank] = sizes.get(record.rank, 0) + 1
            if len(sizes) > most:
                del sizes[-heapq.heappop(highest)]
        ranks = sorted(sizes)
        if len(ranks) < 2:
            what = f"value of {config.group}" if config.group else "text"
            raise UserError(
                f"{config.path} has only one {what}, so nothing can be held out. Add rows, set "
                "data.valid, or split by row with data.group=null."
            )
        if config.valid_groups:
            self._last_held_out = ranks[max(1, len(ranks) // 5) - 1]
            return
        wanted = min(config.valid_share * total, MAX_VALID_ROWS)
        if sizes[ranks[0]] > total / 2:
            self._hold_out_only(min(ranks, key=sizes.__getitem__))
            return
        held = 0
        for rank in ranks[:-1]:
            if held and (held >= wanted or held + sizes[rank] > total / 2):
                break
            self._last_held_out, held = rank, held + sizes[rank]

    def _hold_out_only(self, rank: int) -> None:
        """For a table in which the first group to hold out would be most of the rows."""
        whole, self._main = self._main, Spool()
        for record in map(_Record._make, whole.read()):
            self._add(self._valid if record.rank == rank else self._main, record)
        whole.close()

    def _hold_out_the_end(self) -> None:
        remaining = int(sum(len(r.text) for r in self._records()) * (1 - self._config.valid_share))
        whole, self._main = self._main, Spool()
        for record in map(_Record._make, whole.read()):
            cut = max(remaining, 0)
            for spool, text in [(self._main, record.text[:cut]), (self._valid, record.text[cut:])]:
                if text:
                    self._add(spool, record._replace(text=text))
            remaining -= len(record.text)
        whole.close()
        _require_rows(self._main.rows, f"data.path={self._config.path}", self._config)


def _require_rows(rows: int, setting: str, config: DataConfig) -> None:
    if not rows:
        raise UserError(
            f"{setting} is empty: no row has a usable text in the column {config.text!r}. "
            "Give a table with texts, or set data.text."
        )
