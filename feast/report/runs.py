"""index.html: the finished runs of a results folder, side by side."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

import yaml

from feast.config.validation import flattened
from feast.report.scores import HEADLINES
from feast.view.run_names import given_names
from feast.view.templates import templates

_NOT_COMPARED = ("preset", "name", "cache.root", "results.root")  # a run's name has its preset
_REASONS = "auto.reasons"  # sentences about settings, and not settings


@dataclass(frozen=True)
class Run:
    name: str
    link: str
    scores: dict[str, float]  # the task's headline
    parameters: int
    seconds: float
    device: str
    task: str
    simulated: bool
    classes: tuple[str, ...]
    unofficial: bool  # on a benchmark, but not on its whole official splits
    settings: dict[str, str]  # by dotted name
    names: tuple[str, ...] = ()  # those that the user gave it
    folds: int = 0  # how many runs are pooled in it


@dataclass(frozen=True)
class Group:
    """Runs on one dataset with the same classes, the best first."""

    dataset: str
    simulated: bool
    headline: dict[str, str]
    runs: list[Run]
    differing: list[str]


def render_runs(results_root: Path) -> str:
    members: dict[tuple[bool, str, str, tuple[str, ...]], list[Run]] = {}
    unreadable, folders = [], sorted(file.parent for file in results_root.glob("*/metrics.json"))
    links = [one for one in folders if one.is_symlink() and one.resolve().parent == results_root.resolve()]
    for folder in sorted(set(folders) - set(links)):
        names = given_names(folder, links)
        # One damaged or half-deleted run must not fail another's report.
        try:
            run = _read_pool(folder) if folder.name.endswith("-folds") else _read_run(folder)
            group = run.simulated, run.settings["dataset.name"], run.task, run.classes
            members.setdefault(group, []).append(replace(run, names=names))
        except (OSError, ValueError, LookupError, TypeError, AttributeError, yaml.YAMLError):
            unreadable.append(folder.name)
    groups = [
        Group(dataset, simulated, HEADLINES[task], sorted(runs, key=_rank), _differing(runs))
        for (simulated, dataset, task, _), runs in sorted(members.items())
    ]
    return templates("feast.report").get_template("runs.html").render(groups=groups, unreadable=unreadable)


def _read_run(folder: Path) -> Run:
    metrics, training = (
        json.loads((folder / name).read_bytes()) for name in ("metrics.json", "training.json")
    )
    settings, data = dict(flattened(yaml.safe_load((folder / "config.yaml").read_bytes()))), metrics["data"]
    return Run(
        name=folder.name,
        link=f"{quote(folder.name)}/{'report.html' if (folder / 'report.html').exists() else 'metrics.json'}",
        scores={name: metrics[name] for name in HEADLINES[data["task"]]},
        parameters=metrics["parameters"],
        seconds=training["seconds"],
        device=training["device"],
        task=data["task"],
        simulated=data["simulated"],
        classes=tuple(metrics["per_class"]),
        unofficial=data.get("benchmark", True) and not data["official_splits"],
        settings={
            name: value
            for name, value in settings.items()
            if name not in _NOT_COMPARED and not name.startswith(_REASONS)
        },
    )


def _read_pool(folder: Path) -> Run:
    """It holds scores alone; the rest comes from its folds."""
    metrics = json.loads((folder / "metrics.json").read_bytes())
    folds = [_read_run(folder.parent / name) for name in metrics["fold_miou"]]
    return replace(
        folds[0],
        name=folder.name,
        link=f"{quote(folder.name)}/metrics.json",
        scores={name: metrics[name] for name in folds[0].scores},
        seconds=sum(fold.seconds for fold in folds),
        unofficial=not metrics["official_splits"],
        settings=folds[0].settings | {"dataset.fold": "all"},
        folds=len(folds),
    )


def _rank(run: Run) -> tuple[bool, float]:
    return run.unofficial, -next(iter(run.scores.values()))


def _differing(runs: list[Run]) -> list[str]:
    """A setting that only one kind of model has counts where it differs among the runs of that kind."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    return [name for name in names if len({run.settings[name] for run in runs if name in run.settings}) > 1]
