"""Print docs/settings.md from the schema."""

import json

from harness.config import ModelConfig, Section
from harness.models import family_config, family_names
from harness.recipe import SECTIONS

INTRODUCTION = """# Settings

Give a setting as `section.key=value`, or in a recipe's YAML. These are the defaults before a recipe
changes them; `harness recipes NAME` prints a recipe's own. `make docs` writes this page."""


def table(title: str, section: str, schema: type[Section], without: set[str]) -> str:
    lines = [f"## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for name, field in schema.model_fields.items():
        if name not in without:
            default = json.dumps(field.default).replace('"', "")
            meaning = " ".join((field.description or "").split())
            lines.append(f"| `{section}.{name}` | `{default}` | {meaning} |")
    return "\n".join(lines)


def page() -> str:
    parts = [table(name, name, schema, set()) for name, schema in SECTIONS.items()]
    for family in family_names():
        shared = set(ModelConfig.model_fields)
        parts.append(table(f"model.family={family}", "model", family_config(family), shared))
    return "\n\n".join([INTRODUCTION, *parts])


if __name__ == "__main__":
    print(page())
