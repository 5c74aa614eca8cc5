"""A loopback TCP proxy in front of a test's own S3 server, to make the network misbehave."""

import socket
import socketserver
import threading
import time
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = ("127.0.0.1", int(endpoint.rsplit(":", 1)[1]))
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.on_request = lambda data: None
        self.cut_bodies = 0
        """How many of the next large answers break off."""
        self.silent_until = 0.0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def go_silent(self, seconds):
        self.silent_until = time.monotonic() + seconds

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(self.server.target) as upstream:
            for end in (upstream, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.pump, args=[self.request, upstream], daemon=True).start()
            self.pump(upstream, self.request)

    def pump(self, source, sink):
        proxy = self.server
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source is self.request:
                    proxy.on_request(data)
                elif proxy.cut_bodies and len(data) > 10_000:
                    proxy.cut_bodies -= 1
                    sink.sendall(data[:5000])
                    break
                if (silence := proxy.silent_until - time.monotonic()) > 0:
                    time.sleep(silence)
                    break
                sink.sendall(data)
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
