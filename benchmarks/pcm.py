"""Shapes a CPU-second that Point Cloud Mamba trains on and labels, on one thread and with loading.

python -m benchmarks.pcm MODELNET40
"""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import feast
from benchmarks.table import Table
from feast.evaluation.evaluate import score
from feast.evaluation.predictor import Predictor
from feast.training.trainer import Trainer

_SPLITS = {"train": ["train/bowl"], "val": ["train/cup"]}  # 64 shapes, so that every batch is full
_REPEATS = 5
_MODELS: dict[str, dict[str, Any]] = {
    "`modelnet40-pcm-quick`": {"preset": "modelnet40-pcm-quick"},
    "PCM-Tiny, `small`": {"preset": "modelnet40-pcm-tiny", "model": {"size": "small"}},
    "PCM-Tiny, `base`, batches of 4": {"preset": "modelnet40-pcm-tiny", "train": {"batch_size": 4}},
}


def _rate(shapes: int, work: Callable[[], object]) -> str:
    """The first two calls are left out, since they compile and fill caches."""
    seconds = []
    for _ in range(2 + _REPEATS):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return f"{shapes / statistics.median(seconds[2:]):.3g}"


def _rates(root: Path, settings: dict[str, Any]) -> list[str]:
    cache = feast.build_cache(
        dataset={"root": str(root), "splits": _SPLITS}, ops={"device": "cpu"}, **settings
    )
    trainer, batch_size = Trainer(cache, Path("run"), threads=1), cache.config.train.batch_size
    batches, held_out = trainer.batches(), cache.splits["val"][: 2 * batch_size]
    predictor = Predictor(trainer.model, cache.config, cache.store, trainer.runtime)
    return [
        _rate(batch_size, lambda: trainer.take_step(batches)),
        _rate(len(held_out), lambda: score(predictor, held_out)),
    ]


def measure(root: Path) -> Table:
    with TemporaryDirectory() as folder, chdir(folder):
        rows = [[name, *_rates(root, settings)] for name, settings in _MODELS.items()]
    return Table("Point Cloud Mamba, in shapes a CPU-second", ["model", "training", "labelling"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pcm", description=__doc__)
    parser.add_argument("root", type=Path, metavar="MODELNET40", help="the whole download")
    print(measure(parser.parse_args().root.absolute()))
