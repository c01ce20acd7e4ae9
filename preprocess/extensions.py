"""The user's own code, which a config names as `module:attribute`."""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator, model_validator
from pydantic.alias_generators import to_snake

from preprocess.errors import InputError
from preprocess.settings import Settings

_REFERENCE = re.compile(r"[^\W\d]\w*(\.\w+)*:\w+")
_guard: ContextVar[tuple[Collection[str], Callable[[str], str]] | None] = ContextVar("guard", default=None)
code_folders: set[Path] = set()  # where the user's modules lie without being installed


class Component(Settings):
    """A part that the config chooses by name. A subclass's fields are its settings."""

    name: str
    """A built-in name, or `module:attribute` for your own."""

    @model_validator(mode="before")
    @classmethod
    def _named_after_its_class(cls, values: Any) -> Any:
        if isinstance(values, dict) and cls.model_fields["name"].is_required():
            return {"name": f"{cls.__module__}:{cls.__qualname__}"} | values
        return values


def is_reference(name: object) -> bool:
    return isinstance(name, str) and ":" in name


def references(values: object) -> Iterator[str]:
    """Each text of the form `module:attribute` among these config values."""
    if isinstance(values, str) and _REFERENCE.fullmatch(values):
        yield values
    elif isinstance(values, Mapping):
        yield from references(list(values.values()))
    elif isinstance(values, list | tuple):
        for value in values:
            yield from references(value)


@contextmanager
def only_importing(trusted: Collection[str], refusal: Callable[[str], str]) -> Iterator[None]:
    """For values from a stranger. Any other reference is an error, which `refusal` words."""
    token = _guard.set((trusted, refusal))
    try:
        yield
    finally:
        _guard.reset(token)


def load_reference(reference: str) -> Any:
    """The working folder comes last on the import path, so that no file there hides a library."""
    module_name, _, attribute = reference.partition(":")
    if not _REFERENCE.fullmatch(reference) or module_name.endswith(".py"):
        raise ValueError(f"{reference!r} is not of the form my_module:MyClass, without a folder or .py")
    if module_name.partition(".")[0] != "feast":
        if (guard := _guard.get()) and reference not in guard[0]:
            raise InputError(guard[1](reference))
        code_folders.add(Path.cwd())
        sys.path += {str(Path.cwd())} - set(sys.path)
    try:
        module = import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise ValueError(f"{module_name} imports {error.name}, which is not installed") from None
        raise ValueError(f"there is no module {module_name} in {Path.cwd()}, and none is installed") from None
    if not hasattr(module, attribute):
        raise ValueError(
            f"{getattr(module, '__file__', module_name)} defines no {attribute}. "
            "If that is not your file, give yours another name"
        )
    return getattr(module, attribute)


def use_code_in(folder: Path) -> None:
    """Take modules from this copy, even if another version of them has been imported."""
    folder = folder.resolve()
    for file in folder.rglob("*.py"):
        name = ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
        loaded = Path(getattr(sys.modules.get(name), "__file__", None) or file)
        if not loaded.exists() or loaded.read_bytes() != file.read_bytes():
            tops = {path.stem for path in folder.iterdir()}
            for stale in [name for name in sys.modules if name.partition(".")[0] in tops]:
                del sys.modules[stale]
    code_folders.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def name_in(values: object) -> str:
    """A component is written as its name, or as its name and settings."""
    name = values.get("name") if isinstance(values, Mapping) else getattr(values, "name", values)
    if not isinstance(name, str):
        raise ValueError("it needs a name, as in {name: my_module:MyClass}")
    return name


def configured[Section: Settings](section: type[Section], values: Any) -> Section:
    """The settings of a component whose class has been found."""
    if isinstance(values, section):
        return values
    name, known = name_in(values), [key for key in section.model_fields if key != "name"]
    values = {"name": name} if isinstance(values, str) else dict(values)
    for key in values.keys() - section.model_fields.keys():
        near = get_close_matches(str(key).lower(), known, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"Its keys are {', '.join(known) or 'none'}"
        raise ValueError(f"{key} is not a setting of {name}. {hint}")
    return section.model_validate(values)


def subclass_of(base: str) -> BeforeValidator:
    """Validates a setting that names a subclass of `module:Base`.

    A built-in is named after a class of that module: `poly_focal` for `PolyFocal`.
    """

    def build(values: Any) -> Any:
        name, kind = name_in(values), load_reference(base)
        built_in = {
            to_snake(one.__name__): one for one in kind.__subclasses__() if one.__module__ == kind.__module__
        }
        if not is_reference(name) and name not in built_in:
            raise ValueError(f"name is {name!r}; choose from {', '.join(built_in)}, or module:attribute")
        return configured(built_in.get(name) or subclass_named(name, kind), values)

    return BeforeValidator(build)


def subclass_named(reference: str, base: type) -> Any:
    found = load_reference(reference)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{reference} is not a subclass of {base.__module__}.{base.__name__}")
    if missing := getattr(found, "__abstractmethods__", ()):
        raise ValueError(f"{reference} must define {', '.join(sorted(missing))}")
    return found
