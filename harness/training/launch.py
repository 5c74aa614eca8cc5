"""Start local ranks, and end them together."""

import errno
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence

from harness.errors import Stopped, Superseded, UserError

log = logging.getLogger(__name__)

GRACE_SECONDS = 5
_FINAL = (UserError.status, Stopped.status, Superseded.status)


def free_port() -> int:
    """Below the ports of outgoing connections, one of which could take it before it is used."""
    while True:
        port = 20_000 + secrets.randbelow(9_000)
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                return port


def is_launched() -> bool:
    """Whether a launcher started this process: ours, Accelerate's or torch's."""
    return "LOCAL_WORLD_SIZE" in os.environ or "ACCELERATE_MIXED_PRECISION" in os.environ


def launch(arguments: Sequence[str], processes: int, restarts: int) -> int:
    """Run the job on local ranks, and give its exit status.

    torch's elastic launcher would hide that status, and restart a job that stopped on purpose.
    """
    ranks: list[subprocess.Popen[bytes]] = []
    asked_to_stop = False

    def forward(number: int, frame: object) -> None:
        nonlocal asked_to_stop
        asked_to_stop = True
        for rank in ranks:
            rank.send_signal(signal.SIGTERM)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, forward)
    for left in range(restarts, -1, -1):
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
        shared |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(processes))
        ranks[:] = [
            subprocess.Popen(
                [sys.executable, "-m", "harness.run", *arguments],
                env=os.environ | shared | dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)),
            )
            for rank in range(processes)
        ]
        status = _wait(ranks)
        if status and asked_to_stop:
            return Stopped.status
        if status == 0 or status in _FINAL or not left:
            break
        log.warning("A rank has died. Starting again from the last checkpoint.")
    return status


def _wait(ranks: list[subprocess.Popen[bytes]]) -> int:
    deadline = float("inf")
    while None in (statuses := [rank.poll() for rank in ranks]) and time.monotonic() < deadline:
        if any(statuses):
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        time.sleep(0.05)
    for rank in ranks:
        rank.kill()
        rank.wait()
    # The other ranks fail too when one leaves, so a status that names a cause wins.
    return next((status for status in statuses if status in _FINAL), int(any(statuses)))


def end_with_launcher() -> None:
    """A launcher that is killed cannot end its ranks, so each rank watches for that."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(60)  # Long enough to save.
        os._exit(1)

    if is_launched():
        threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()
