"""Edits to the user's code in a running process.

Python imports a module once, while a run's key and its copy of the code come from the files.
"""

import sys

from feast.pipeline.plan import Plan
from preprocess.cache.code import working_folder_code
from preprocess.errors import InputError

_planned: dict[tuple[str, ...], dict[str, str]] = {}  # `Plan.code`, by the references that led to it


def note_code(plan: Plan) -> Plan:
    _planned[tuple(plan.config.own_code)] = plan.code
    return plan


def forget_edited_code() -> None:
    """One edit has all the user's modules imported anew, since they may hold values of each other."""
    if any(_edited(references, code) for references, code in _planned.items()):
        for file in {file for code in _planned.values() for file in code}:
            sys.modules.pop(file.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
        _planned.clear()


def check_unedited(plan: Plan) -> None:
    if files := _edited(tuple(plan.config.own_code), plan.code):
        raise InputError(
            f"{', '.join(files)} changed after this cache was opened, and it holds the earlier code. "
            "Call feast.build_cache again."
        )


def _edited(references: tuple[str, ...], code: dict[str, str]) -> list[str]:
    now = working_folder_code(references)
    return [file for file in sorted(now) if now[file].decode("latin-1") != code.get(file)]
