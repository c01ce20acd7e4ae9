"""The quick preset in one process: a training step, and a warm `Labeller` from raw points to labels."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import feast
from benchmarks.held_out import THINNING, copy_scans, plan_in, scan_files, sequences
from benchmarks.loader import built_store
from benchmarks.table import Table
from benchmarks.timing import median_seconds
from feast.training.trainer import Trainer

_STEPS = 15


def measure(root: Path) -> list[Table]:
    rows = []
    for thinning in 1, THINNING:
        with TemporaryDirectory() as name:
            copy_scans(root, folder := Path(name), thinning)
            # The time that labelling takes does not depend on what the weights have learnt.
            plan = plan_in(folder, preset="semantickitti-feast-quick", train={"max_steps": _STEPS + 1})
            built_store(plan)
            trainer = Trainer(plan, folder / "timed", threads=1)
            step = median_seconds(partial(trainer.take_step, trainer.batches()), _STEPS)
            feast.train(plan, folder / "run")
            scan = np.fromfile(scan_files(sequences(folder / "raw")[-1])[0], np.float32).reshape(-1, 4)
            labelling = median_seconds(partial(feast.Labeller(folder / "run").label, scan), _STEPS)
        rows.append([f"{len(scan):,}", f"{1e3 * step:.0f}", f"{1e3 * labelling:.0f}"])
    return [Table("The quick preset, in ms", ["points", "training step", "warm `Labeller`"], rows)]
