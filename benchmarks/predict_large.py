"""`predict` on 50 million points, which takes minutes."""

from pathlib import Path

from benchmarks import predict
from benchmarks.table import Table


def measure(root: Path) -> list[Table]:
    return predict.measure(root, millions=50)
