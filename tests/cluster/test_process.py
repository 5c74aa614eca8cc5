import logging
import time
from contextlib import suppress

import psutil

from harness.cluster.process import Process

STUBBORN_LAUNCHER = """
import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
time.sleep(600)
"""


def test_stop_ends_a_launcher_that_ignores_sigterm_and_its_ranks(caplog):
    caplog.set_level(logging.INFO, "harness.cluster")
    launcher = Process(["-c", STUBBORN_LAUNCHER])
    while not caplog.messages and launcher.status() is None:
        time.sleep(0.01)
    rank = psutil.Process(int(caplog.messages[0]))

    launcher.stop(grace_seconds=0)

    assert launcher.status() == -9
    with suppress(psutil.NoSuchProcess):  # Its new parent may have collected it.
        assert rank.status() == psutil.STATUS_ZOMBIE
