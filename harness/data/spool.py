"""Rows parked on the local disk, so that a source is read once and memory stays flat."""

import marshal
import random
import tempfile
from collections.abc import Iterator
from typing import Any

_CHUNK_BYTES = 16_384


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._chunks: list[tuple[int, int]] = []
        self._pending: list[tuple[Any, ...]] = []
        self._pending_bytes = 0
        self.rows = 0

    def add(self, record: tuple[Any, ...], size: int) -> None:
        self._pending.append(record)
        self._pending_bytes += size
        self.rows += 1
        if self._pending_bytes >= _CHUNK_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._pending:
            self._chunks.append(
                (self._file.seek(0, 2), self._file.write(marshal.dumps(self._pending)))
            )
            self._pending, self._pending_bytes = [], 0

    def read(self, seed: int | None = None) -> Iterator[tuple[Any, ...]]:
        """In order or, with a seed, in shuffled chunks, which mixes a sorted table."""
        self._flush()
        chunks = list(self._chunks)
        if seed is not None:
            random.Random(seed).shuffle(chunks)
        for offset, size in chunks:
            self._file.seek(offset)
            yield from marshal.loads(self._file.read(size))

    def close(self) -> None:
        self._file.close()
