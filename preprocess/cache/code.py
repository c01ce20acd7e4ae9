"""Digests of source code, less what cannot change a result: comments, docstrings, types and messages."""

import ast
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from preprocess.cache.keys import content_digest, key_of
from preprocess.extensions import code_folders

_UNREAD_FIELDS = {(ast.arg, "annotation"), (ast.FunctionDef, "returns"), (ast.Raise, "exc")}
_OURS = ("feast", "preprocess")


def code_digest(files: Mapping[str, Path]) -> str:
    """Of files by their module's name."""
    return key_of(sorted((module, _parsed(file.read_bytes())[0]) for module, file in files.items()))


def imported_files(modules: Iterable[str], skips: Callable[[str], bool] = lambda _: False) -> dict[str, Path]:
    """These modules and all that they import, anywhere in their files. Installed libraries are left out."""
    files: dict[str, Path] = {}
    waiting, seen = list(modules), set()
    named = {*_OURS, *(module.partition(".")[0] for module in waiting)}
    while waiting:
        if (module := waiting.pop()) in seen or not module or skips(module):
            continue
        seen.add(module)
        if file := _file_of(module, named):
            files[module], parent = file, module.rpartition(".")[0]
            package = module if file.stem == "__init__" else parent
            imports = [name for name in _parsed(file.read_bytes())[1] if package or name[0] != "."]
            waiting += [parent, *(resolve_name(name, package) for name in imports)]
    return files


def own_files(references: Iterable[str]) -> dict[str, Path]:
    """The user's files behind these `module:attribute` names, by module."""
    modules = [reference.partition(":")[0] for reference in references]
    return imported_files(modules, skips=lambda module: module.partition(".")[0] in _OURS)


def working_folder_code(references: Iterable[str]) -> dict[str, bytes]:
    """Those of `own_files` that are not installed, by relative path: what a job or a run keeps a copy of."""
    found = {}
    for module, file in own_files(references).items():
        folder = file.parents[module.count(".") + (file.stem == "__init__")]
        if folder in code_folders:
            found[file.relative_to(folder).as_posix()] = file.read_bytes()
    return found


def _file_of(module: str, named: set[str]) -> Path | None:
    """Without importing anything."""
    top, *inner = module.split(".")
    if top in sys.stdlib_module_names or top == "__main__" or not (spec := find_spec(top)):
        return None
    places = [Path(place, *inner) for place in spec.submodule_search_locations or ()]
    candidates = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    if not places and not inner:
        candidates = [Path(spec.origin or "")]
    file = next((file for file in candidates if file.suffix == ".py" and file.is_file()), None)
    is_library = file and top not in named and {"site-packages", "dist-packages"} & set(file.parts)
    return None if is_library else file


@cache
def _parsed(source: bytes) -> tuple[str, list[str]]:
    """A file's digest, and the names that it imports. Unlike `ast.dump`, the same in every Python."""
    words: list[str] = []
    imports: list[str] = []

    def walk(node: object) -> None:
        if isinstance(node, list):
            for item in node:
                walk(item)
            words.append("]")
        elif not isinstance(node, ast.AST):
            words.append(repr(node))
        elif not _is_inert(node):
            words.append(type(node).__name__)
            imports.extend(_imported(node))
            for field, value in ast.iter_fields(node):
                if value is not None and value != [] and (type(node), field) not in _UNREAD_FIELDS:
                    words.append(field)
                    walk(value)

    walk(ast.parse(source))
    return content_digest(" ".join(words).encode()), imports


def _is_inert(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.Expr(ast.Call(ast.Attribute(ast.Name("_log")))):
            return True
    return isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING"


def _imported(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        yield from (module + alias.name for alias in node.names)
        yield module.removesuffix(".") or "."
