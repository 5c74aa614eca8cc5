"""A page and a JSON endpoint on loopback, to try a model: `harness serve`."""

import dataclasses
import json
import queue
import threading
from collections.abc import Iterator
from typing import Annotated, Any

import flask
from pydantic import Field
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from harness.config import Section, validate
from harness.errors import UserError
from harness.writer import Writer

MAX_REQUEST_BYTES = 20_000_000
MAX_REQUEST_TOKENS = 200_000


class Ask(Section):
    conditions: dict[str, Any] = {}  # noqa: RUF012
    n: Annotated[int, Field(ge=1, le=100)] = 1
    seed: int = 0
    prefix: str = ""
    decode: dict[str, Any] = {}  # noqa: RUF012
    stream: bool = False


def server(writer: Writer, port: int) -> BaseWSGIServer:
    return make_server("127.0.0.1", port, make_app(writer), threaded=True)


def make_app(writer: Writer) -> flask.Flask:
    app = flask.Flask(__name__)
    # Checking the host stops other sites from reaching the model through a name of theirs.
    app.config.update(
        TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MAX_REQUEST_BYTES
    )
    one_at_a_time = threading.Lock()

    def write(ask: Ask, watch: Any = None) -> dict[str, Any]:
        with one_at_a_time:
            texts = writer.stream([ask.conditions], ask.n, ask.seed, ask.prefix, ask.decode, watch)
            return {"texts": [dataclasses.asdict(text) for text in texts]}

    def write_aloud(ask: Ask) -> Iterator[str]:
        lines: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

        def work() -> None:
            try:
                lines.put(write(ask, lambda text: lines.put({"partial": text})))
            except UserError as error:
                lines.put({"error": str(error)})
            finally:
                lines.put(None)

        threading.Thread(target=work, daemon=True).start()
        return (json.dumps(line) + "\n" for line in iter(lines.get, None))

    @app.get("/")
    def page() -> str:
        return flask.render_template("page.html", writer=writer)

    @app.post("/generate")
    def generate() -> Any:
        ask = _checked(flask.request.get_json(), writer)
        if ask.stream:
            return flask.Response(write_aloud(ask), mimetype="application/x-ndjson")
        return write(ask)

    app.register_error_handler(UserError, lambda error: ({"error": str(error)}, 400))
    app.register_error_handler(HTTPException, lambda e: ({"error": e.description}, e.code))
    return app


def _checked(body: Any, writer: Writer) -> Ask:
    ask = validate(Ask, body, "request")
    for name, value in writer.schema.check(ask.conditions).items():
        # A path would let a request read this machine's files.
        if value and writer.schema.columns[name].kind == "image" and not value.startswith("data:"):
            raise UserError(f"{name} must be the image itself, as a data: URI.")
    config = writer.decode_config(ask.decode, ask.n)
    texts = max(ask.n * config.candidates, config.beam * (config.strategy == "beam"))
    if texts * (config.max_tokens + len(ask.prefix)) > MAX_REQUEST_TOKENS:
        raise UserError(
            f"A request may write {MAX_REQUEST_TOKENS:,} tokens. Lower n, decode.beam or "
            "decode.max_tokens."
        )
    return ask
