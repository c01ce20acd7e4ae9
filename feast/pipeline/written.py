"""The plans that a command in a working folder is about."""

import json
from pathlib import Path
from typing import Any

from feast.config.load import resolve_configs
from feast.config.presets import merged
from feast.config.validation import read_yaml
from feast.pipeline.plan import Plan, Surveys, make_plan
from feast.pipeline.steps import LAST_CONFIG


def configured_plans(configfile: Path | None, preset: str | None) -> list[Plan]:
    written, surveys = written_config(configfile) | ({"preset": preset} if preset else {}), Surveys()
    return [make_plan(config, surveys) for config in resolve_configs(written)]


def written_config(configfile: Path | None = None) -> dict[str, Any]:
    default = Path("config.yaml")
    if configfile:  # on top of config.yaml, as snakemake's option of that name
        return merged(read_yaml(default) if default.exists() else {}, read_yaml(configfile))
    # After `snakemake --config ...`, config.yaml alone would describe another cache.
    if LAST_CONFIG.exists() and LAST_CONFIG.stat().st_mtime > default.stat().st_mtime:
        return json.loads(LAST_CONFIG.read_bytes())
    return read_yaml(default)
