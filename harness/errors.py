"""Failures that a user can act on. The commands print them without a traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class HarnessError(Exception):
    """The job cannot go on, and the message says why."""

    status = 1


class UserError(HarnessError):
    """A mistake in a setting or a file. The message names it, its value and the fix."""

    status = 2


class Stopped(HarnessError):
    """The job was asked to stop and has saved. The same command resumes it."""

    status = 75


class Superseded(HarnessError):
    """A newer job has taken over the run folder."""

    status = 76


def choices(wrong: str, known: Iterable[str], limit: int = 30) -> str:
    """The end of a message about an unknown name: the nearest one, then those that exist."""
    names = list(known)
    nearest = difflib.get_close_matches(wrong, names, n=1)
    listed = ", ".join(names[:limit]) or "none"
    if len(names) > limit:
        listed += f" and {len(names) - limit} more"
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Known: {listed}."


def import_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"{needed_by} needs {error.name}. In the project's folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
