"""Print the scores of `feast-mamba evaluate`."""

import json
from typing import Any

from feast.cli.table import table


def print_scores(scores: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores, indent=1))
        return
    print(f"{scores['weights']} on {scores['data']}" + ", simulated" * scores["simulated"])
    print(f"frames: {scores['frames']:,}; points scored: {scores['points_scored']:,}")
    present = {name: points for name, points in scores["class_points"].items() if points}
    classes = [[name, f"{100 * scores['per_class'][name]:.1f}", f"{present[name]:,}"] for name in present]
    means = [[name, f"{100 * value:.1f}"] for name, value in scores.items() if isinstance(value, float)]
    print(*table([["class", "IoU, %", "points"], *classes]), *table([["score", "%"], *means]), sep="\n")
    if unmatched := scores["not_scored"]:
        named = ", ".join(f"{name} ({points:,} points)" for name, points in unmatched.items())
        print(
            f"\nnot scored, since the run has no class of that name: {named}. --map THEIRS=OURS matches one."
        )
