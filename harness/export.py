"""A trained model as a small folder of its own, with a model card."""

import dataclasses
from typing import Any

import safetensors.torch

from harness import bundle, storage
from harness.data.pretrained import from_pretrained
from harness.data.vocabulary import Vocabulary
from harness.errors import UserError
from harness.evaluation.history import History
from harness.models.families.pretrained import prompt
from harness.rundir import WEIGHTS, RunDir
from harness.writer import Writer

_PRIVATE = {"data": ["path", "valid", "shards"], "train": ["init_from", "spot_url"], "run": ["dir"]}


def export(run: str, destination: str) -> str:
    """Write the newest checkpoint without its optimizer, its data or their addresses."""
    target = RunDir(destination)
    if storage.exists(target.url) and (
        not storage.is_folder(target.url) or storage.names(target.url)
    ):
        raise UserError(f"{target.url} is not empty. Give a new folder.")
    writer = bundle.load(run)
    source, recipe = writer.folder, writer.recipe.model_dump(mode="json")
    for section, keys in _PRIVATE.items():
        recipe[section] |= dict.fromkeys(keys)
    weights = {name: tensor.cpu() for name, tensor in writer.model.weights().items()}
    if writer.recipe.model.family == "pretrained":
        _save_for_transformers(writer, target)
        weights, recipe["model"]["lora_rank"], recipe["data"]["pretrained"] = {}, 0, "."
    Vocabulary.load(source.vocabulary_url).save(target.vocabulary_url)
    if storage.exists(source.discriminator_url):
        storage.write_bytes(target.discriminator_url, storage.read_bytes(source.discriminator_url))
    checkpoint = next(c for c in source.checkpoints() if c.step == writer.step)
    checkpoint = dataclasses.replace(checkpoint, job="export")
    target.write_checkpoint(checkpoint, {WEIGHTS: safetensors.torch.save(weights)})
    storage.write_bytes(target.path("README.md"), _card(writer).encode())
    target.write_record(recipe=recipe, hardware=source.record()["hardware"], export=True)
    return target.url


def _save_for_transformers(writer: Writer, target: RunDir) -> None:
    if not storage.is_local(target.url):
        raise UserError(f"Transformers cannot open {target.url}. Export to a local folder.")
    model: Any = writer.model
    model.merged().save_pretrained(target.url)
    name = str(writer.recipe.data.pretrained)
    from_pretrained("AutoTokenizer", name, "data.pretrained").save_pretrained(target.url)


def _card(writer: Writer) -> str:
    recipe, columns = writer.recipe, writer.schema.columns
    lines = [
        f"# A writer of `{recipe.data.text}`",
        f"A `{recipe.model.family}` model, trained for {writer.step:,} steps by textgen-harness.",
        *["It was trained on synthetic demo data."] * writer.schema.synthetic,
        "## Use",
        "```python\nimport harness\n\n"
        f'harness.load("THIS FOLDER").generate({dict.fromkeys(columns, "…")})\n```',
        "\n".join(f"- `{name}`: {column.kind}" for name, column in columns.items()),
    ]
    if recipe.model.family == "pretrained":
        example = prompt(dict.fromkeys(columns, "…"), recipe.data.text)
        lines.append(
            f"It is fine-tuned from {recipe.data.pretrained}, whose licence applies. Transformers "
            f"opens this folder too. Its prompt starts with a space:\n\n```\n {example}\n```"
        )
    if recipe.model.image_backbone:
        lines.append(f"Loading it downloads the image encoder {recipe.model.image_backbone}.")
    lines.append("## On held-out data")
    result = History(writer.folder).results().get(writer.step)
    verdicts = [f"- {v.headline}. {v.detail}" for v in result.verdicts] if result else []
    lines.append("\n".join(verdicts) or "This checkpoint was not evaluated.")
    lines += ["## Limits", "What it writes is invented, and it can repeat its training data."]
    return "\n\n".join(filter(None, lines)) + "\n"
