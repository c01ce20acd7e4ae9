"""Labelling a scan with `base`: how long it takes, and whether a CPU gives the same labels."""

from itertools import cycle

import torch
from torch import Tensor, nn

from benchmarks.gpu.bench import Bench
from benchmarks.gpu.plans import ALL_INPUTS, POINTS_ONLY, plan_of
from benchmarks.gpu.training import trained_weights
from feast.data.batch import Clouds, to_device
from feast.ops import set_backend
from feast.pipeline.plan import Plan
from feast.runtime.runtime import start_runtime
from feast.training.trainer import new_network
from preprocess.stages.base import Frame
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import computed_frame

_TARGET_MS = {POINTS_ONLY: 10, ALL_INPUTS: 15}


def measure(bench: Bench) -> None:
    for preset in _TARGET_MS:
        _measure_preset(bench, preset)


def _measure_preset(bench: Bench, preset: str) -> None:
    with bench.row(preset) as row:
        plan = plan_of(bench, preset)
        runtime, model = (
            start_runtime(plan.config, bench.threads),
            new_network(plan.config)[1].to(bench.device).eval(),
        )

        def label(batch: Clouds) -> Tensor:
            with runtime.autocast():
                return _labels(model, to_device(batch, bench.device))

        batches = _validation_batches(plan)
        loaded, on_device = cycle(batches), cycle(to_device(batches, bench.device))
        with bench.peak_memory(row):
            row |= {"ms": bench.milliseconds(lambda: label(next(on_device))), "target_ms": _TARGET_MS[preset]}
        row["with_transfers_ms"] = bench.milliseconds(lambda: label(next(loaded)).cpu())
        bench.save_profile(preset, lambda: label(next(on_device)))

        single = plan_of(bench, preset, serialize={"starts": 1})  # further starts serve only training
        raw = next(raw for shard in single.shards for raw in shard.frames if raw.id in plan.splits["val"])

        def from_file() -> object:
            frame = computed_frame(raw.id, single.dataset.read(raw), single.config.all_stages)
            return frame.load(INGEST).in_file_order(label(_batch(single, frame)).cpu().numpy(), -1)

        row["raw_file_to_labels_ms"] = bench.milliseconds(from_file, 3)
        set_backend(bench.peer())
        row["extensions_ms"] = bench.milliseconds(lambda: label(next(on_device)))


def measure_agreement(bench: Bench) -> None:
    with bench.row("labels that a CPU shares, in float32") as row:
        plan = plan_of(bench, ALL_INPUTS)
        model, batch = new_network(plan.config)[1].eval(), _validation_batches(plan)[0]
        model.load_state_dict(torch.load(trained_weights(bench), map_location="cpu"))
        set_backend("numba")
        on_cpu = _labels(model, batch)
        start_runtime(plan.config, bench.threads)
        there = _labels(model.to(bench.device), to_device(batch, bench.device))
        row |= {"share": float((there.cpu() == on_cpu).double().mean()), "target": 0.999}
        row["classes_predicted"] = len(on_cpu.unique())  # with one, agreement would say little


@torch.no_grad()
def _labels(model: nn.Module, batch: Clouds) -> Tensor:
    return model(batch).logits.argmax(dim=1)


def _validation_batches(plan: Plan) -> list[Clouds]:
    return [_batch(plan, plan.store.frame(frame_id)) for frame_id in plan.splits["val"]]


def _batch(plan: Plan, frame: Frame) -> Clouds:
    return plan.config.model.sampler(plan.config).tile(frame, 0).batch
