"""The plans that a command in a working folder is about."""

import json
from pathlib import Path
from typing import Any

from feast.config.load import merged, read_yaml, resolve_configs
from feast.pipeline.plan import Plan, make_plan
from feast.pipeline.steps import LAST_CONFIG


def configured_plans(configfile: Path | None, preset: str | None) -> list[Plan]:
    written = _written_config(configfile) | ({"preset": preset} if preset else {})
    return [make_plan(config) for config in resolve_configs(written)]


def _written_config(configfile: Path | None) -> dict[str, Any]:
    default = Path("config.yaml")
    if configfile:  # on top of config.yaml, as snakemake's option of that name
        return merged(read_yaml(default) if default.exists() else {}, read_yaml(configfile))
    # After `snakemake --config ...`, config.yaml alone would describe another cache.
    if LAST_CONFIG.exists() and LAST_CONFIG.stat().st_mtime > default.stat().st_mtime:
        return json.loads(LAST_CONFIG.read_bytes())
    return read_yaml(default)
