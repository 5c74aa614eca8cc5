"""A child process whose output goes to the machine's log, and that leaves nothing running."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import psutil

log = logging.getLogger(__name__)

_DYING_SECONDS = 30


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str] = {}) -> None:
        self._child = subprocess.Popen(
            [sys.executable, *arguments],
            env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        self._descendants: set[psutil.Process] = set()
        self._reader = threading.Thread(target=self._relay_output, daemon=True)
        self._reader.start()

    def status(self) -> int | None:
        # Ranks have sessions of their own and outlive a killed launcher, so they are noted here.
        if self._child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                self._descendants.update(psutil.Process(self._child.pid).children(recursive=True))
        return self._child.returncode

    def stop(self, grace_seconds: float, meanwhile: Callable[[], None] = lambda: None) -> None:
        """SIGTERM, then SIGKILL for whatever is left after the grace."""
        try:
            self.status()
            self._child.terminate()
            deadline = time.monotonic() + grace_seconds
            while self.status() is None and time.monotonic() < deadline:
                meanwhile()
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(timeout=2)
        finally:
            self._child.kill()
            for descendant in self._descendants:
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()
            self._child.wait()
            # A killed rank holds its GPU until it has gone, and the next launch needs that.
            deadline = time.monotonic() + _DYING_SECONDS
            while any(map(_is_alive, self._descendants)) and time.monotonic() < deadline:
                time.sleep(0.01)
            self._reader.join(timeout=5)

    def _relay_output(self) -> None:
        assert self._child.stdout
        with self._child.stdout as lines:
            for line in lines:
                if line.strip():
                    log.info("%s", line.rstrip())
