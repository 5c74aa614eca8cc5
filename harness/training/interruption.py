"""Notice that the job should save and stop: a signal, or a spot notice."""

import logging
import signal
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

POLL_SECONDS = 2.0


@contextmanager
def stop_requests(spot_url: str | None) -> Iterator[threading.Event]:
    """An event that is set once the job is asked to stop."""
    asked, over = threading.Event(), threading.Event()

    def poll(url: str) -> None:
        while not over.is_set():
            if has_spot_notice(url):
                log.warning("This spot instance is about to be reclaimed.")
                asked.set()
                return
            over.wait(POLL_SECONDS)

    if spot_url:
        threading.Thread(target=poll, args=[spot_url], daemon=True).start()
    numbers = (signal.SIGTERM, signal.SIGINT) * (
        threading.current_thread() is threading.main_thread()
    )
    before = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        over.set()
        for number, handler in before.items():
            signal.signal(number, handler)


def has_spot_notice(url: str) -> bool:
    """Ask an IMDSv2 metadata service. It answers 404 until there is a notice."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(method: str, path: str, header: str, value: str) -> str:
        request = urllib.request.Request(f"{url.rstrip('/')}/latest/{path}", method=method)
        request.add_header(header, value)
        with direct.open(request, timeout=2) as response:
            return response.read().decode()

    try:
        token = ask("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds", "60")
        return bool(ask("GET", "meta-data/spot/instance-action", "X-aws-ec2-metadata-token", token))
    except OSError:
        return False
