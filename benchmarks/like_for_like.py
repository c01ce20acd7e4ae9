"""Our network with and without scans, SpUNet and PTv3, each with a config's recipe and the same CPU time.

python -m benchmarks.like_for_like FOLDER --steps N

FOLDER's config.yaml names a preset of the `lean` model, which takes N steps. The networks are timed in turns,
and each takes as many steps as cost the same. Finished runs are kept in FOLDER/like-for-like.
"""

import argparse
import json
import statistics
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

import feast
from benchmarks.table import Table
from feast.data.cache import Cache
from feast.evaluation.evaluate import score
from feast.evaluation.predictor import Predictor
from feast.models.lean.settings import LeanSettings
from feast.models.point_inputs import PointInputs
from feast.training.trainer import Trainer
from preprocess.cache.keys import key_of

_TIMED_STEPS = 12
_ENDLESS = 10**6  # epochs, so that the steps alone end a run
_KEPT = Path("like-for-like")


def networks(lean: LeanSettings) -> dict[str, dict[str, Any]]:
    """They all read the same inputs. The config's own comes first."""
    own = lean.model_dump(mode="json")
    shared = {key: own[key] for key in ("size", *PointInputs.model_fields)}
    if lean.down:
        down, up = (
            [[name for name in level if name == "conv"] for level in way or ()]
            for way in (lean.down, lean.up)
        )
        other = own | {"down": down, "up": up or None}
    else:
        other = own | {"scanned_levels": 0 if lean.scanned_levels else 1}
    names = ["lean, with scans", "lean, without scans"][:: 1 if lean.inputs().orders else -1]
    baselines = {name: shared | {"name": name} for name in ("spunet", "ptv3")}
    return dict(zip(names, (own, other), strict=True)) | baselines


def _started(model: dict[str, Any], steps: int, seed: int) -> tuple[Cache, Trainer]:
    train = {"epochs": _ENDLESS, "max_steps": steps, "seed": seed}
    cache = feast.build_cache(model=model, train=train, ops={"device": "cpu"})
    return cache, Trainer(cache, _KEPT, threads=1)


def step_seconds(models: dict[str, dict[str, Any]]) -> dict[str, float]:
    """With loading. In turns, so that a machine whose speed drifts favours none."""
    trainers = {name: _started(model, _ENDLESS, 0)[1] for name, model in models.items()}
    batches = {name: trainer.batches() for name, trainer in trainers.items()}
    seconds: dict[str, list[float]] = {name: [] for name in models}
    for _ in range(1 + _TIMED_STEPS):  # the first compiles
        for name, trainer in trainers.items():
            start = time.process_time()
            trainer.take_step(batches[name])
            seconds[name].append(time.process_time() - start)
    return {name: statistics.mean(times[1:]) for name, times in seconds.items()}


def trained_scores(model: dict[str, Any], steps: int, seed: int) -> dict[str, float]:
    """On the test split, if it has labels, and otherwise on the validation split."""
    cache, trainer = _started(model, steps, seed)
    batches, start = trainer.batches(), time.process_time()
    for _ in range(steps):
        trainer.take_step(batches)
    minutes = (time.process_time() - start) / 60
    predictor = Predictor(trainer.model, cache.config, cache.store, trainer.runtime, cache.fingerprint)
    return score(predictor, cache.splits.get("test", cache.splits["val"])).summary() | {"minutes": minutes}


def _kept(folder: Path, name: str, work: Any, *arguments: Any) -> dict[str, float]:
    if not (path := folder / f"{name}.json").exists():
        path.write_text(json.dumps(work(*arguments)))
    return json.loads(path.read_text())


def measure(steps: int, seeds: list[int]) -> Table:
    cache = feast.build_cache()
    if not isinstance(lean := cache.config.model, LeanSettings):
        raise SystemExit("config.yaml must name a preset of the lean model, such as folder-auto.")
    folder = _KEPT / key_of(cache.config.model_dump(mode="json"), cache.splits)
    folder.mkdir(parents=True, exist_ok=True)
    models, rows = networks(lean), []
    seconds = _kept(folder, "seconds", step_seconds, models)
    for name, model in models.items():
        own = max(round(steps * next(iter(seconds.values())) / seconds[name]), 1)
        runs = [
            _kept(folder, f"{name}, {own} steps, seed {seed}", trained_scores, model, own, seed)
            for seed in seeds
        ]
        minutes, overall = (statistics.mean(run[key] for run in runs) for key in ("minutes", "oa"))
        each = [100 * run["miou_present"] for run in runs]
        figures = [f"{minutes:.1f}", f"{statistics.mean(each):.1f}", ", ".join(f"{one:.1f}" for one in each)]
        rows.append([name, str(own), *figures, f"{100 * overall:.1f}"])
    return Table("Like for like", ["network", "steps", "CPU-minutes", "mIoU", "each seed", "OA"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.like_for_like", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a working folder")
    parser.add_argument("--steps", type=int, required=True, help="of the config's own model")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    with chdir(arguments.folder):
        print(measure(arguments.steps, arguments.seeds))
