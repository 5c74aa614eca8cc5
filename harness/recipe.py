"""Merge a recipe, those it extends and the command line into one validated `Recipe`."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, cast

import yaml

from harness import storage
from harness.config import (
    DataConfig,
    DecodeConfig,
    EvaluateConfig,
    ModelConfig,
    Recipe,
    RunConfig,
    Section,
    TrainConfig,
    validate,
)
from harness.errors import UserError, choices
from harness.models import family_config

Layer = dict[str, Any]

SECTIONS: dict[str, type[Section]] = {
    "data": DataConfig,
    "train": TrainConfig,
    "decode": DecodeConfig,
    "evaluate": EvaluateConfig,
    "run": RunConfig,
    "model": ModelConfig,  # Last, because checking it imports torch.
}
BUDGETS = ("steps", "minutes", "epochs")

# A wheel has the recipes inside the package, and a checkout has them beside it.
_PACKAGE = Path(__file__).parent
BUNDLED = next(p for p in (_PACKAGE / "recipes", _PACKAGE.parent / "recipes") if p.is_dir())


class _TextLoader(yaml.SafeLoader):
    """Leaves typing to the schema, so that a column named `no` or `007` stays that text."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]


_TextLoader.add_implicit_resolver(
    "tag:yaml.org,2002:null", re.compile("^(null|~|)$"), ["n", "~", ""]
)


def bundled_names() -> list[str]:
    names = (p.relative_to(BUNDLED).with_suffix("").as_posix() for p in BUNDLED.rglob("*.yaml"))
    return sorted(names, key=lambda name: (name.count("/"), name))


def descriptions() -> dict[str, str]:
    return {name: _layers(name, ())[-1]["description"] for name in bundled_names()}


def load_recipe(arguments: Sequence[str]) -> Recipe:
    """The recipe that `recipe=NAME key=value …` describes."""
    overrides = parse_overrides(arguments)
    return build_recipe(overrides.pop("recipe", None), overrides)


def build_recipe(name: str | None, overrides: Layer) -> Recipe:
    recipe = from_dict(_merged(name, overrides))
    recipe.check()
    source = recipe.data.path or recipe.data.shards or "demo"
    recipe.run.dir = recipe.run.dir or f"runs/{recipe.name.replace('/', '-')}-{_stem(source)}"
    return recipe


def load_data_config(arguments: Sequence[str]) -> DataConfig:
    """The `data` section alone, which spares preparation the import of torch."""
    overrides = parse_overrides(arguments)
    merged = _merged(overrides.pop("recipe", None), overrides)
    checked = {n: validate(schema, merged[n], n) for n, schema in SECTIONS.items() if n != "model"}
    return cast(DataConfig, checked["data"])


def _merged(name: str | None, overrides: Layer) -> Layer:
    if not name:
        known = choices("", bundled_names())
        raise UserError(f"Name a recipe, such as recipe=transformer. {known}")
    for section in overrides.keys() - SECTIONS.keys():
        raise UserError(f"Unknown section {section}. {choices(section, SECTIONS)}")
    merged: Layer = {section: {} for section in SECTIONS}
    for layer in [*_layers(name, ()), overrides]:
        _merge(merged, layer)
    return {**merged, "name": name if name in bundled_names() else _stem(name)}


def from_dict(values: Layer) -> Recipe:
    sections: Layer = {}
    for name, schema in SECTIONS.items():
        if name == "model":
            schema = family_config(values[name].get("family") or ModelConfig().family)
        sections[name] = validate(schema, values[name], name)
    return Recipe(name=values["name"], description=values.get("description") or "", **sections)


def parse_overrides(arguments: Sequence[str]) -> Layer:
    layer: Layer = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        section, _, name = key.partition(".")
        if not equals:
            raise UserError(
                f"{argument!r} is not a setting. Write key=value, as in train.steps=100."
            )
        if key == "recipe":
            layer[key] = text
        elif section in SECTIONS and name:
            name, _, entry = name.partition(".")
            if entry:
                raise UserError(
                    f"{key} sets one entry. Give all: {section}.{name}='{{{entry}: …}}'"
                )
            layer.setdefault(section, {})[name] = _parse_value(SECTIONS[section], name, text, key)
        else:
            known = [f"{s}.{k}" for s, schema in SECTIONS.items() for k in schema.model_fields]
            raise UserError(f"Unknown key {key}. {choices(key, ['recipe', *known], limit=8)}")
    return layer


def _parse_value(schema: type[Section], name: str, text: str, key: str) -> Any:
    field = schema.model_fields.get(name)
    if field and field.annotation in (str, str | None):
        return None if text in ("null", "") else text
    return _parse_yaml(text, f"{key}={text}")


def _parse_yaml(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def _layers(name: str, children: tuple[str, ...]) -> list[Layer]:
    """A recipe's file after those that it extends."""
    url = str(BUNDLED / f"{name}.yaml") if name in bundled_names() else name
    if children and name not in bundled_names() and storage.is_local(name):
        url = storage.join(posixpath.dirname(children[-1]), name)
    url = storage.absolute(url)
    if url in children:
        raise UserError(f"The recipe {url} extends itself. Remove one `extends:`.")
    if not storage.exists(url) or storage.is_folder(url):
        raise UserError(
            f"recipe={name} is no bundled recipe or file. {choices(name, bundled_names())}"
        )
    layer = _parse_yaml(storage.read_bytes(url), url)
    if not isinstance(layer, dict):
        raise UserError(f"{url} is not a recipe. See `harness recipes transformer` for one.")
    for key, value in layer.items():
        if key not in (known := [*SECTIONS, "extends", "name", "description"]):
            raise UserError(f"Unknown key {key} in {url}. {choices(str(key), known)}")
        if key in SECTIONS and not isinstance(value, dict | None):
            raise UserError(f"`{key}: {value}` in {url} must be a mapping of settings.")
    parent = layer.get("extends")
    return [*(_layers(str(parent), (*children, url)) if parent else []), layer]


def _merge(merged: Layer, layer: Layer) -> None:
    """Later keys replace earlier ones whole."""
    data, train, model = (layer.get(name) or {} for name in ("data", "train", "model"))
    if any(train.get(budget) is not None for budget in BUDGETS):
        merged["train"].update(dict.fromkeys([*BUDGETS, "max_epochs"]))
    given = {f"{section}.{key}" for section in SECTIONS for key in layer.get(section) or {}}
    if isinstance(automatic := merged["train"].get("automatic"), list):
        merged["train"]["automatic"] = [key for key in automatic if key not in given]
    group = merged["data"].get("group")
    if (
        isinstance(data.get("conditions"), dict)
        and group in (merged["data"].get("conditions") or {})
        and group.casefold() not in [str(name).casefold() for name in data["conditions"]]
    ):
        merged["data"]["group"] = None
    if model.get("family") not in (None, merged["model"].get("family")):
        # The other family's own keys mean nothing to this one.
        merged["model"] = {
            k: v for k, v in merged["model"].items() if k in ModelConfig.model_fields
        }
    for section in SECTIONS:
        merged[section].update(layer.get(section) or {})
    merged["description"] = layer.get("description") or merged.get("description")


def _stem(url: str) -> str:
    parts = (re.sub(r"[^\w-]", "", part.split(".")[0]) for part in reversed(url.split("/")))
    return next(filter(None, parts), "data")
