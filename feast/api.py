"""The cache and the trainer from Python, without Snakemake. `feast` exports these names."""

import os
from collections.abc import Mapping
from contextlib import chdir, nullcontext
from pathlib import Path
from typing import Any

from feast.config.load import resolve_configs, varied
from feast.config.presets import merged
from feast.config.runs import trusting
from feast.data.cache import Cache
from feast.pipeline.claims import last_working_folder, record_claim
from feast.pipeline.edits import check_unedited, forget_edited_code, note_code
from feast.pipeline.plan import Plan, make_plan
from feast.pipeline.steps import plan_steps
from feast.pipeline.written import written_config
from feast.runtime.environment import cores_of_rank
from preprocess.errors import InputError
from preprocess.extensions import references
from preprocess.settings import Settings

Folder = str | os.PathLike[str]


def open_cache(folder: Folder = ".", *, trust_code: bool = False, **settings: Any) -> Cache:
    """The frames that a working folder's config asks for. `folder` may also be its cache/.

    `settings` are sections of the config, on top of the folder's own.
    """
    working = Path(folder) if (Path(folder) / "config.yaml").exists() else last_working_folder(Path(folder))
    if not working and "preset" in settings and Path(folder).is_dir():
        with chdir(folder):
            return _planned(_as_values(settings))
    if not working:
        raise InputError(
            f"{folder} has no config.yaml, and is no cache that one made. Name a working folder."
        )
    own = _as_values(settings)
    guard = trusting(working, list(references(own)) or False)
    with nullcontext() if trust_code or working.resolve() == Path.cwd() else guard, chdir(working):
        return _planned(merged(written_config(), own))


def build_cache(*, workers: int = 1, **settings: Any) -> Cache:
    """Build whatever is missing of the cache. `settings` are the config's keys, on top of any config.yaml."""
    from preprocess.stages.build import build_stage

    written = written_config() if Path("config.yaml").exists() else {}
    plan = _planned(merged(written, _as_values(settings)))
    record_claim(plan, plan_steps(plan))
    for stage in plan.config.needed_stages:
        build_stage(plan.tasks(stage), workers=workers, force=False, scheduler=plan.config.cache.scheduler)
    return plan


def train(cache: Cache, run: Folder, *, threads: int | None = None) -> dict[str, Any]:
    """Train the cache's configured model into the folder `run`, and return what training.json holds.

    Called again, it goes on from the last checkpoint. It also runs under torchrun.
    """
    from feast.training.trainer import train

    if isinstance(cache, Plan):
        check_unedited(cache)
    return train(cache, Path(run), threads or cores_of_rank())


def _as_values(value: Any) -> Any:
    """A model, transform or loss may be given as an object."""
    if isinstance(value, Settings):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return {key: _as_values(item) for key, item in value.items()}
    return list(map(_as_values, value)) if isinstance(value, list | tuple) else value


def _planned(written: Mapping[str, Any]) -> Plan:
    """With absolute paths, so that the cache can be used from any folder."""
    forget_edited_code()
    config, paths = resolve_configs(written)[-1], dict[str, Any]()
    for section in ("cache", "results", "dataset", "train"):
        values = vars(getattr(config, section)).items()
        paths[section] = {
            key: path.absolute() for key, path in values if isinstance(path, Path) and key != "local"
        }
    return note_code(make_plan(varied(config, paths)))
