"""The runs that a paper's tables need, as variants of the configured ones."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from feast.config.ablations import Table, ablations_of
from feast.config.load import resolve_configs, varied
from feast.config.presets import merged
from feast.config.schema import Config
from feast.pipeline.plan import Plan, Surveys, make_plan
from feast.pipeline.reasons import differences
from preprocess.cache.keys import key_of
from preprocess.errors import InputError

_SEEDS = 3
_SCORES = {
    "scenes": ("miou_present",),
    "classification": ("oa", "macc"),
    "parts": ("instance_miou", "class_miou"),
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """One config's tables."""

    plans: list[Plan]
    outline: dict[str, Any]  # JSON, which feast.report.ablations fills with scores


def plan_studies(written: Mapping[str, Any], surveys: Surveys | None = None) -> list[Study]:
    """A study for each preset and fold."""
    groups: dict[str, dict[int, Config]] = {}
    for config in resolve_configs(written, seeds=_SEEDS):
        rest = config.model_dump_json(exclude={"name": True, "train": {"seed"}})
        groups.setdefault(rest, {})[config.train.seed] = config
    surveys = surveys or Surveys()
    return [_plan_study(list(by_seed.values()), surveys) for by_seed in groups.values()]


class _Variants:
    """Plans each distinct config once."""

    def __init__(self, seeded: Sequence[Config], full: Mapping[str, Any], surveys: Surveys) -> None:
        # Choosing the best epoch on the scored split would bias the score.
        self._seeded, self._full = seeded, merged(full, {"train": {"keep": "last"}})
        self._surveys = surveys
        self.plans: dict[str, Plan] = {}

    def runs(self, overrides: Mapping[str, Any]) -> list[str]:
        """A run's name for each seed."""
        names = []
        for config in self._seeded:
            variant = _variant(config, merged(self._full, overrides))
            if (text := variant.model_dump_json()) not in self.plans:
                self.plans[text] = make_plan(variant, self._surveys)
            names.append(self.plans[text].run_folder.name)
        return names


def _plan_study(seeded: Sequence[Config], surveys: Surveys) -> Study:
    config, paper = seeded[0], ablations_of(seeded[0].model.name)
    if config.train.init_from or config.train.resume_from:
        raise InputError(
            "ablate trains from scratch, since no variant may start ahead. "
            "Remove train.init_from and train.resume_from."
        )
    variants = _Variants(seeded, paper.full, surveys)
    full, left_out = variants.runs({}), list[str]()
    tables = list(_outline_tables(paper.tables, config, variants, left_out))
    for note in left_out:
        _log.warning("%s: left out %s", config.preset, note)
    outline = paper.model_dump(include={"paper", "published_on", "published_note"}) | {
        "preset": config.preset,
        "dataset": config.dataset.name,
        "fold": config.dataset.fold,
        "seeds": [one.train.seed for one in seeded],
        "full_model": {
            "runs": full,
            "changes": list(differences(config.model.model_dump(mode="json"), paper.full["model"], "model.")),
        },
        "left_out": left_out,
        "tables": tables,
    }
    place = {"results": str(config.results.root), "name": f"{config.preset}-{key_of(outline)}"}
    return Study(list(variants.plans.values()), place | outline)


def _outline_tables(
    tables: Sequence[Table], config: Config, variants: _Variants, left_out: list[str]
) -> Iterator[dict[str, Any]]:
    def applies(what: str, needs: Mapping[str, Any]) -> bool:
        unmet = [
            f"`{key}: {str(value).lower()}`"
            for key, value in needs.items()
            if reduce(getattr, key.split("."), config) != value
        ]
        if unmet:
            left_out.append(f"{what}, which needs {' and '.join(unmet)}.")
        return not unmet

    for table in tables:
        if applies(f'the table "{table.title}"', table.needs):
            rows = [
                row.model_dump(include={"name", "set", "part", "against"})
                | {"published_percent": row.published, "runs": variants.runs(row.set)}
                for row in table.rows
                if applies(f'"{row.name}" ({table.title})', row.needs)
            ]
            scores = table.scores or _SCORES[config.source.task]
            yield {"title": table.title, "note": table.note, "scores": scores, "rows": rows}


def _variant(config: Config, overrides: Mapping[str, Any]) -> Config:
    """It reads the user's own `serialize.orders` if they suffice, and otherwise derives them."""
    variant = varied(config, merged(overrides, {"serialize": {"orders": None}}))
    own = config.serialize.orders
    if own and set(variant.inputs.cached_orders) <= set(own):
        return varied(config, overrides)
    return variant
