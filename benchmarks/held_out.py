"""Inputs from the last two labelled sequences of SemanticKITTI. The code was tuned on 00 to 05."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from feast.config.load import resolve_configs
from feast.pipeline.plan import Plan, make_plan
from preprocess.arrays import Float32
from preprocess.datasets.semantickitti.sequence import part_path

THINNING = 16  # a small input keeps one in so many points of a scan
_SCANS_PER_SEQUENCE = 8


def sequences(root: Path) -> list[Path]:
    return sorted(labels.parent for labels in root.absolute().glob("dataset/sequences/*/labels"))[-2:]


def scan_files(sequence: Path) -> list[Path]:
    return sorted(sequence.glob("velodyne/*.bin"))[:_SCANS_PER_SEQUENCE]


def read_xyz(scan: Path) -> Float32:
    return np.fromfile(scan, np.float32).reshape(-1, 4)[:, :3].copy()


def copy_scans(root: Path, folder: Path, thinning: int = 1) -> None:
    """A small dataset in folder/raw, so that a whole root takes no longer."""
    for sequence in sequences(root):
        copy = folder / "raw/dataset/sequences" / sequence.name
        for scan in scan_files(sequence):
            for role, row_bytes in {"scan": 16, "labels": 4, "image": 0, "calibration": 0}.items():
                source, target = part_path(sequence, role, scan.stem), part_path(copy, role, scan.stem)
                target.parent.mkdir(parents=True, exist_ok=True)
                if row_bytes:
                    np.fromfile(source, f"V{row_bytes}")[::thinning].tofile(target)
                else:
                    shutil.copyfile(source, target)


def plan_in(folder: Path, **settings: Any) -> Plan:
    """For the scans copied there: the first sequence trains, and the last validates."""
    names = [sequence.name for sequence in sequences(folder / "raw")]
    written = {
        "preset": "semantickitti-feast",
        "dataset": {
            "root": folder / "raw",
            "partial": True,
            "splits": {"train": names[:1], "val": names[-1:]},
        },
        "cache": {"root": folder / "cache"},
    }
    return make_plan(resolve_configs(written | settings)[0])
