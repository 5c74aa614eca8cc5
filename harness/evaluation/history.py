"""The stored results of a run's checkpoints, on one set of held-out data."""

import hashlib
import json
from collections.abc import Iterable

from harness import storage
from harness.evaluation.results import Result, Sample
from harness.rundir import RunDir

_JSON_LINES = "application/x-ndjson"


class History:
    def __init__(self, run: RunDir, file: str | None = None) -> None:
        self.run = run
        self.file = storage.absolute(file) if file else None
        name = hashlib.sha256(self.file.encode()).hexdigest()[:12] if self.file else None
        self.folder = run.evaluations(name)
        self._known: dict[int, Result] = {}

    def results(self) -> dict[int, Result]:
        """By step, oldest first. Another process may have added some."""
        for step in self.folder.steps():
            if step not in self._known:
                stored = storage.read_json(self.folder.result_url(step))
                self._known[step] = Result.model_validate(stored)
        # The run may have been moved since it was scored.
        for result in self._known.values():
            result.report = self.folder.report_url
        return dict(sorted(self._known.items()))

    def add(self, result: Result, samples: Iterable[Sample]) -> None:
        """The result is written last: it marks the checkpoint as scored."""
        result.report = self.folder.report_url
        mark = {"step": result.step, "synthetic": result.synthetic}
        lines = "".join(json.dumps(mark | sample.model_dump()) + "\n" for sample in samples)
        storage.write_bytes(self.folder.samples_url(result.step), lines.encode(), _JSON_LINES)
        storage.write_json(self.folder.result_url(result.step), result.model_dump())
        self._known[result.step] = result

    def export(self, results: list[Result]) -> None:
        """Put every result, and the newest samples, beside the report."""
        storage.write_json(self.folder.results_url, [result.model_dump() for result in results])
        if results:
            samples = storage.read_bytes(self.folder.samples_url(results[-1].step))
            storage.write_bytes(self.folder.newest_samples_url, samples, _JSON_LINES)
