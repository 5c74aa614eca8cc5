import json
import shutil
import subprocess

import pytest

import harness
from harness.serving import make_app
from tests import tiny


@pytest.fixture
def client(trained):
    return make_app(harness.load(trained())).test_client()


def test_the_text_arrives_as_it_is_written(client):
    ask = {"conditions": {"stars": 5}, "decode": {"min_tokens": 4}}
    whole = client.post("/generate", json=ask).json
    streamed = client.post("/generate", json=ask | {"stream": True}).text
    *partial, last = map(json.loads, streamed.splitlines())
    assert last == whole
    assert len(partial) == whole["texts"][0]["tokens"]
    assert all(whole["texts"][0]["text"].startswith(line["partial"]) for line in partial)


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"json": {"conditions": {"stars": 9}}}, 400, "Known: 1, 3, 5"),
        ({"json": {"n": 100, "decode": {"max_tokens": 9999}}}, 400, "200,000"),
        ({"json": []}, 400, "dictionary"),
        ({"data": "{}"}, 415, "JSON"),
        ({"json": {"prefix": "x" * 20_000_001}}, 413, "limit"),
        ({"json": {}, "headers": {"Host": "elsewhere.invalid"}}, 400, "not trusted"),
    ],
    ids=range(6),
)
def test_a_bad_request_is_refused_with_its_cause(client, request_, status, cause):
    response = client.post("/generate", **request_)
    assert response.status_code == status
    assert cause in response.json["error"]


@pytest.mark.slow
def test_the_page_writes_in_a_browser(trained):
    from playwright.sync_api import expect, sync_playwright

    command = [*tiny.HARNESS, "serve", trained(), "--port", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as tool,
    ):
        try:
            page = tool.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(server.stdout.readline().strip())
            page.get_by_label("stars").select_option("1")
            page.get_by_role("button").click()
            expect(page.locator("#text")).to_contain_text("awful", timeout=60_000)
            page.get_by_label("Start the text").fill("<img src=x>")
            page.get_by_role("button").click()
            expect(page.locator("#text")).to_contain_text("<img src=x>", timeout=60_000)
            assert page.locator("img").count() == 0
        finally:
            server.kill()
