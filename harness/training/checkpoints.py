"""Upload checkpoints in the background, one at a time."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import safetensors.torch

from harness.rundir import OPTIMIZER, WEIGHTS, Checkpoint, RunDir
from harness.training.engines import Tensors


class Uploader:
    def __init__(self, folder: RunDir, keep: int) -> None:
        self._folder, self._keep = folder, keep
        self._pool = ThreadPoolExecutor(1)
        self._upload: Future[None] | None = None

    def submit(
        self,
        checkpoint: Checkpoint,
        weights: Tensors,
        state: Tensors,
        metrics: list[dict[str, Any]],
    ) -> None:
        """Returns once the tensors are copied, so that training may change them."""
        self.wait()
        files = {
            name: safetensors.torch.save({key: t.cpu().contiguous() for key, t in tensors.items()})
            for name, tensors in [(WEIGHTS, weights), (OPTIMIZER, state)]
        }
        self._upload = self._pool.submit(self._commit, checkpoint, files, metrics)

    def _commit(
        self, checkpoint: Checkpoint, files: dict[str, bytes], metrics: list[dict[str, Any]]
    ) -> None:
        self._folder.commit(checkpoint, files, metrics)
        self._folder.prune(self._keep)

    @property
    def failed(self) -> bool:
        return bool(self._upload and self._upload.done() and self._upload.exception())

    def wait(self) -> None:
        """Until the upload is whole. Raises what it raised."""
        if self._upload:
            self._upload.result()

    def close(self) -> None:
        """Let the last good checkpoint land, even if training has failed since."""
        self._pool.shutdown()
