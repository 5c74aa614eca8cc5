"""Render a template as one self-contained page, in which users' text stays text."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import jinja2

from harness import storage
from harness.evaluation.charts import COLOURS
from harness.evaluation.results import Sample

SYNTHETIC = "Synthetic demo corpus: these figures show the product working, and measure nothing."


def write_page(url: str, template: str, **values: Any) -> None:
    page = _templates().get_template(template).render(**values)
    storage.write_bytes(url, page.encode(errors="replace"), "text/html; charset=utf-8")


def is_picture(value: str) -> bool:
    return re.fullmatch(r"data:image/jpeg;base64,[\w+/=]+", value) is not None


def _pieces(sample: Sample) -> Iterator[tuple[str, bool]]:
    """The text in stretches, each with whether it was copied."""
    edges = [0, *(edge for span in sample.copied_spans for edge in span), len(sample.text)]
    for index in range(len(edges) - 1):
        if piece := sample.text[edges[index] : edges[index + 1]]:
            yield piece, index % 2 == 1


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.globals["colours"] = COLOURS
    templates.filters["pieces"] = _pieces
    templates.tests["picture"] = is_picture
    return templates
