"""`python -m feast.report.ablations OUTLINES` fills planned tables with scores, saves and prints them."""

import json
import statistics
import sys
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from feast.evaluation.spread import NOISE_RULE, difference, spread
from feast.report.markdown import markdown_table
from preprocess.files import write_text

Record = Mapping[str, Any]

_FORMAT_VERSION = 1
_LABELS = {
    "miou_present": "mIoU",
    "oa": "OA",
    "macc": "mAcc",
    "instance_miou": "instance mIoU",
    "class_miou": "class mIoU",
}
_VERDICTS = {True: "within noise", False: "beyond noise", None: "noise unknown"}


def tabulate(outline: Record) -> str:
    """Save a study as JSON and Markdown, and return what to print."""
    results = Path(outline["results"])
    study = _scored_study({key: value for key, value in outline.items() if key != "results"}, results)
    page, path = "\n".join(_blocks(study)), results / "ablations" / f"{study['name']}.md"
    write_text(path.with_suffix(".json"), json.dumps(study, indent=1))
    write_text(path, page)
    return f"{page}\nSaved as {path}, and beside it as JSON.\n"


def _scored_study(outline: Record, results: Path) -> Record:
    full = outline["full_model"]["runs"]
    metrics, training = (_read(results, full, name)[0] for name in ("metrics.json", "training.json"))
    return {
        **outline,
        "data": metrics["data"] | {"frames_trained": training["frames"], "frames_scored": metrics["frames"]},
        "steps": training["steps"],
        "noise_rule": NOISE_RULE,
        "tables": [
            {**table, "rows": [_scored_row(row, table, full, results) for row in table["rows"]]}
            for table in outline["tables"]
        ],
        "format_version": _FORMAT_VERSION,
    }


def _scored_row(row: Record, table: Record, full: list[str], results: Path) -> Record:
    scored, reference = _scores(row, results), _reference(row, table["rows"], full)
    scores = {name: spread([one[name] for one in scored]) for name in table["scores"]}
    if reference:
        against, paired = _scores(reference, results), row["runs"] == reference["runs"]
        for name, score in scores.items():
            score |= difference(score["values"], [one[name] for one in against], paired=paired)
    trainings = _read(results, row["runs"], "training.json")
    return {
        **row,
        "scores": scores,
        "parameters": _read(results, row["runs"][:1], "metrics.json")[0]["parameters"],
        "steps": [one["steps"] for one in trainings],
        "training_seconds": [one["seconds"] for one in trainings],
        "devices": [one["device"] for one in trainings],
    }


def _reference(row: Record, rows: list[Record], full: list[str]) -> Record | None:
    """What the row's difference is from. A reference has none itself."""
    if row["against"]:
        return next(other for other in rows if other["name"] == row["against"])
    if row["runs"] == full or any(other["against"] == row["name"] for other in rows):
        return None
    return {"runs": full, "part": ""}


def _scores(row: Record, results: Path) -> list[Any]:
    keys = row["part"].split(".") if row["part"] else []
    return [reduce(getitem, keys, metrics) for metrics in _read(results, row["runs"], "metrics.json")]


def _read(results: Path, runs: list[str], file: str) -> list[Any]:
    return [json.loads((results / run / file).read_bytes()) for run in runs]


def _blocks(study: Record) -> Iterator[str]:
    data = study["data"]
    remarks = {
        "simulated": data["simulated"],
        f"fold {study['fold']}": study["fold"],
        "not the official splits": data["benchmark"] and not data["official_splits"],
        f"{data['frames_also_trained_on']} scored frames also trained on": data["frames_also_trained_on"],
    }
    yield f"## Ablations of {study['preset']}\n"
    yield (
        f"- Ours: {', '.join([study['dataset'], *(text for text, holds in remarks.items() if holds)])}. "
        f"{data['frames_trained']:,} frames trained on for {study['steps']:,} steps; "
        f"{data['frames_scored']:,} scored from the last checkpoint.\n"
        f"- Percent, as mean ± sample standard deviation over seeds {', '.join(map(str, study['seeds']))}."
        f"{' mIoU is over the classes present.' if data['task'] == 'scenes' else ''}\n"
        f"- Δ is from the full model: the config{_changes(study['full_model']['changes'])}. {NOISE_RULE}\n"
        f"- Published: the {study['paper']} paper, on {study['published_on']}. {study['published_note']}\n"
        + "".join(f"- Left out: {note}\n" for note in study["left_out"])
    )
    for table in study["tables"]:
        yield _table(table, study["published_on"])
        if table["note"]:
            yield f"{table['note']}\n"


def _changes(changes: list[str]) -> str:
    return " with " + " and ".join(f"`{change}`" for change in changes) if changes else " as it is"


def _table(table: Record, published_on: str) -> str:
    published = list(dict.fromkeys(name for row in table["rows"] for name in row["published_percent"]))
    columns = [
        "variant",
        *(f"{kind} {_LABELS[name]}" for name in table["scores"] for kind in ("our", "Δ")),
        "parameters",
        "training",
        *(f"published {name} ({published_on})" for name in published),
    ]
    rows = [
        [
            row["name"],
            *(cell for score in row["scores"].values() for cell in _score_cells(score)),
            f"{row['parameters'] / 1e6:.2f} M",
            f"{statistics.fmean(row['training_seconds']) / 60:,.1f} min",
            *(str(row["published_percent"].get(name, "")) for name in published),
        ]
        for row in table["rows"]
    ]
    return markdown_table(table["title"], columns, rows)


def _score_cells(score: Record) -> tuple[str, str]:
    value = f"{100 * score['mean']:.1f}" + ("" if score["std"] is None else f" ± {100 * score['std']:.1f}")
    if "difference" not in score:
        return value, "reference"
    return value, f"{100 * score['difference']:+.1f}, {_VERDICTS[score['within_noise']]}"


if __name__ == "__main__":
    print(*map(tabulate, json.loads(Path(sys.argv[1]).read_bytes())), sep="\n")
