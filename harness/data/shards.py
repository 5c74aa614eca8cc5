"""Prepared data: small Parquet files and a manifest. docs/formats.md describes them."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence, Sized
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from harness import storage
from harness.data.rows import Row
from harness.data.tokenizer import END
from harness.data.vocabulary import Vocabulary
from harness.errors import UserError
from harness.rundir import check_format

FORMAT = 1
_MANIFEST = "manifest.json"
_CONDITION = "condition."

Split = Literal["train", "valid"]


class Shard(BaseModel):
    file: str
    rows: int
    tokens: int
    """Including one end-of-text token a row."""
    sha256: str


class Manifest(BaseModel):
    format: int = FORMAT
    settings: dict[str, Any]
    """The `data` settings that shaped the rows."""
    sources: dict[str, list[str]] = {}
    """Fingerprints of the files behind `path` and `valid`."""
    synthetic: bool = False
    summary: dict[str, int] = {}
    """Rows dropped, by reason, and the counts in `prepare.NOTES`."""
    train: list[Shard]
    valid: list[Shard]

    @property
    def digest(self) -> str:
        """Equal for equal data, wherever it is kept."""
        return hashlib.sha256(
            "".join(s.sha256 for s in self.train + self.valid).encode()
        ).hexdigest()


class Shards:
    def __init__(self, url: str) -> None:
        self.url = url

    def exists(self) -> bool:
        return storage.exists(storage.join(self.url, _MANIFEST))

    @cached_property
    def manifest(self) -> Manifest:
        try:
            values = storage.read_json(storage.join(self.url, _MANIFEST))
        except FileNotFoundError:
            raise UserError(
                f"There are no shards at {self.url}. `harness prepare` writes them. Nodes that "
                "share no disk need run.dir and data.shards on S3."
            ) from None
        check_format(values.get("format"), FORMAT, self.url)
        return Manifest.model_validate(values)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.url)

    def write(self, name: str, rows: Sequence[Row], tokens: Sequence[Sized]) -> Shard:
        columns = {
            "text": pa.array([row.text for row in rows], pa.string()),
            "tokens": pa.array(tokens, pa.list_(pa.int32())),
        }
        for column in rows[0].conditions:
            cells = [row.conditions[column] for row in rows]
            columns[_CONDITION + column] = pa.array(cells, pa.string())
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(columns), sink, compression="zstd", write_statistics=False)
        data = sink.getvalue().to_pybytes()
        digest = hashlib.sha256(data).hexdigest()
        # Named by content, so that two jobs preparing at once cannot spoil each other's files.
        file = f"{name}-{digest[:8]}.parquet"
        storage.write_bytes(storage.join(self.url, file), data)
        return Shard(
            file=file, rows=len(rows), tokens=sum(map(len, tokens)) + len(rows), sha256=digest
        )

    def commit(self, vocabulary: Vocabulary, manifest: Manifest) -> None:
        vocabulary.save(self.url)
        storage.write_json(storage.join(self.url, _MANIFEST), manifest.model_dump())

    def read(self, shard: Shard) -> list[tuple[Row, np.ndarray]]:
        """A shard's rows, each with its text's tokens."""
        table = self._table(shard)
        names = [name for name in table.column_names if name.startswith(_CONDITION)]
        cells = {name.removeprefix(_CONDITION): table[name].to_pylist() for name in names}
        tokens = table["tokens"].combine_chunks()
        flat, offsets = np.from_dlpack(tokens.values), tokens.offsets.to_pylist()
        return [
            (Row(text, {name: column[i] for name, column in cells.items()}), flat[start:end])
            for i, (text, (start, end)) in enumerate(
                zip(table["text"].to_pylist(), itertools.pairwise(offsets), strict=True)
            )
        ]

    def stream(self, shard: Shard) -> np.ndarray:
        """A shard's tokens, with an end after each text."""
        tokens = self._table(shard, ["tokens"])["tokens"].combine_chunks()
        return np.insert(np.from_dlpack(tokens.values), tokens.offsets.to_pylist()[1:], END)

    def tokenised(self, split: Split) -> Iterator[tuple[Row, np.ndarray]]:
        for shard in getattr(self.manifest, split):
            yield from self.read(shard)

    def rows(self, split: Split) -> Iterator[Row]:
        return (row for row, _ in self.tokenised(split))

    def _table(self, shard: Shard, columns: list[str] | None = None) -> pa.Table:
        file = pq.ParquetFile(pa.BufferReader(self._download(shard)))
        return file.read(columns, use_threads=False)

    def _download(self, shard: Shard) -> bytes:
        url = storage.join(self.url, shard.file)
        fix = f"Restore it, or delete {self.url} and prepare the data again."
        for _ in range(3):  # The damage may have happened on the way.
            try:
                data = storage.read_bytes(url)
            except FileNotFoundError:
                raise UserError(f"The shard {url} is missing. {fix}") from None
            if hashlib.sha256(data).hexdigest() == shard.sha256:
                return data
        raise UserError(f"The shard {url} is corrupt: its checksum is not the manifest's. {fix}")
