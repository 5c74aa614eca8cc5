"""The language-model shell, and one file for each decoder family."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType

from harness.config import ModelConfig
from harness.errors import UserError, choices


def family_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules([Path(__file__).parent / "families"])]


def family(name: str) -> ModuleType:
    if name not in family_names():
        raise UserError(f"model.family={name} is unknown. {choices(str(name), family_names())}")
    return importlib.import_module(f"{__name__}.families.{name}")


def family_config(name: str) -> type[ModelConfig]:
    return family(name).Config
