"""The benchmarks' real scans, and the shipped recipes on a few of them."""

from pathlib import Path
from typing import Any

from benchmarks.gpu.bench import Bench
from benchmarks.held_out import read_xyz
from feast.config.load import resolve_configs
from feast.config.presets import merged
from feast.models.feast.settings import SIZES
from feast.pipeline.plan import Plan, make_plan
from preprocess.geometry.voxels import Voxels, voxelize
from preprocess.stages.build import build_stage

ALL_INPUTS, POINTS_ONLY, PCM = "semantickitti-feast", "semantickitti-feast-points", "semantickitti-pcm-tiny"
BASE = SIZES["base"]
_VOXEL_SIZE, _VALIDATION = 0.05, "08"
_REHEARSAL_POINTS = 300


def plan_of(bench: Bench, preset: str, **overrides: Any) -> Plan:
    ids = [f"{path.parts[-3]}/{path.stem}" for path in _scans(bench)]
    train = [frame for frame in ids if not frame.startswith(_VALIDATION)][: 24 if bench.on_gpu else 2]
    val = [frame for frame in ids if frame.startswith(_VALIDATION)][: 3 if bench.on_gpu else 1]
    written = {
        "preset": preset,
        "dataset": {"root": bench.root, "partial": True, "splits": {"train": train, "val": val}},
        "cache": {"root": bench.work / "cache", "frames_per_shard": 4},
        "results": {"root": bench.work / "results"},
        "model": {} if preset == PCM else {"pretrained": False},
        "ops": {"device": bench.device.type, "backend": bench.ours},
    }
    if not bench.on_gpu:
        model = {"points": _REHEARSAL_POINTS} if preset == PCM else {"image_resize": 0.1}
        train_settings = {"batch_size": 1, "accumulate": 2, "max_points": _REHEARSAL_POINTS}
        tiny = {"model": model | {"size": "small"}, "voxelize": {"size": 1.0}, "train": train_settings}
        written = merged(written, tiny)
    return make_plan(resolve_configs(merged(written, overrides))[0])


def build_cache(bench: Bench) -> None:
    for preset in ALL_INPUTS, POINTS_ONLY, PCM:
        plan = plan_of(bench, preset)
        for stage in plan.config.needed_stages:
            build_stage(plan.tasks(stage), workers=bench.threads, force=False)


def scan_voxels(bench: Bench) -> Voxels:
    """The levels of one scan, as `base` has them."""
    xyz = read_xyz(_scans(bench)[0])
    return voxelize(xyz if bench.on_gpu else xyz[:_REHEARSAL_POINTS], _VOXEL_SIZE, len(BASE.widths))


def _scans(bench: Bench) -> list[Path]:
    labels = sorted(bench.root.glob("dataset/sequences/*/labels/*.label"))
    return [path.parents[1] / "velodyne" / f"{path.stem}.bin" for path in labels]
