"""Cross-validation: `python -m feast.evaluation.folds OUTPUT METRICS...` sums the counts, then divides."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feast.evaluation.confusion import Confusion
from preprocess.files import write_text


def pool_folds(files: Sequence[Path]) -> dict[str, Any]:
    folds = {file.parent.name: json.loads(file.read_bytes()) for file in files}
    first = next(iter(folds.values()))
    confusion = Confusion(
        list(first["per_class"]), scores_empty_classes=first["data"]["scores_empty_classes"]
    )
    confusion.counts += np.sum([fold["confusion"] for fold in folds.values()], axis=0)
    return confusion.scores() | {
        "parameters": first["parameters"],
        "confusion": confusion.counts.tolist(),
        "fold_miou": {run: fold["miou"] for run, fold in folds.items()},
        "official_splits": all(fold["data"]["official_splits"] for fold in folds.values()),
        "format_version": first["format_version"],
    }


if __name__ == "__main__":
    output, *metrics = map(Path, sys.argv[1:])
    write_text(output, json.dumps(pool_folds(metrics), indent=1))
