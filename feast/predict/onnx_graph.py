"""A points-only voxel network as an ONNX graph for one cloud of any size."""

import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from feast.config.exported import NOTES
from feast.config.fingerprint import read_fingerprint
from feast.config.runs import code_of, finished_weights, read_run_config
from feast.config.schema import Config
from feast.data.batch import Batch, Level
from feast.models.base import Prediction, model_of
from feast.models.weights import load_model
from feast.ops.on_onnx import OPSET, TRANSLATIONS
from preprocess.capture import IGNORED, Capture
from preprocess.errors import InputError
from preprocess.files import whole_file
from preprocess.intake.fingerprint import Fingerprint
from preprocess.stages.memory import computed_frame

_OF_A_LEVEL = ("from_finer", "finer_offsets", "cells", "adjacent")
_TRACED_POINTS, _TRIED_POINTS = 3000, (40, 7000)
_AGREEMENT = 0.97  # of made-up points, which are often near a tie
_INSTEAD = "Export it as .safetensors."


class _OneCloud(nn.Module):
    """The network, with a batch's tensors as its arguments."""

    def __init__(self, network: nn.Module, example: Batch) -> None:
        super().__init__()
        self.network, self.names = network, list(_tensors(example))
        self.orders = [list(level.orders) for level in example.levels]

    def forward(self, tensors: list[Tensor]) -> Tensor:
        named = dict(zip(self.names, tensors, strict=True))
        levels = [
            Level(
                sizes=(named[f"cells_{number}"].shape[0],),
                orders={name: named[f"order_{name}_{number}"] for name in orders},
                **{name: named[f"{name}_{number}"] for name in _OF_A_LEVEL},
            )
            for number, orders in enumerate(self.orders)
        ]
        xyz = named["xyz"]
        batch = Batch([""], (xyz.shape[0],), xyz, named["features"], xyz[:, 0].long(), levels, None, None)
        return Prediction.of(self.network(batch)).logits


def write_onnx(run: Path, out: Path, trust_code: bool) -> None:
    config = read_run_config(run, trust_code)
    inputs = config.inputs
    if not inputs.voxel_levels or inputs.camera or inputs.range_image:
        raise InputError(f"{run} is not a points-only voxel model, which ONNX needs. {_INSTEAD}")
    with code_of(run, trust_code).in_force(), torch.no_grad():
        fingerprint, example = read_fingerprint(run, config), _made_up_batch(config, _TRACED_POINTS)
        network = _OneCloud(load_model(finished_weights(run), trust_code=trust_code), example).eval()
        program = _translated(network, example, run)
        program.model.metadata_props[NOTES] = json.dumps(_recipe(config, fingerprint))
        with whole_file(out) as draft:
            program.save(draft, external_data=False)
            _try_other_sizes(draft, network, config, run)


def _tensors(batch: Batch) -> dict[str, Tensor]:
    named = {"xyz": batch.xyz, "features": batch.features}
    for number, level in enumerate(batch.levels):
        named |= {f"{name}_{number}": getattr(level, name) for name in _OF_A_LEVEL}
        named |= {f"order_{name}_{number}": order for name, order in level.orders.items()}
    return named


def _made_up_batch(config: Config, count: int) -> Batch:
    """A slab of random points that spans several of the coarsest voxels."""
    points = np.random.default_rng(count).random((count, 3 + len(config.source.features)), np.float32)
    points[:, :3] *= config.voxelize.size * np.array([3 * 2**config.voxelize.levels, 8, 4])
    capture = Capture(points, np.full(count, IGNORED, np.int16), (), Path("made-up"), "scan")
    frame = computed_frame("made-up", capture, config.all_stages)
    batch = model_of(config).sampler(config).tile(frame, 0).batch
    assert isinstance(batch, Batch)
    return batch


def _translated(network: _OneCloud, example: Batch, run: Path) -> torch.onnx.ONNXProgram:
    for library in ("onnx_ir", "onnxscript"):  # they warn of each constant that they do not fold
        logging.getLogger(library).setLevel(logging.ERROR)
    tensors = [tensor.clone() for tensor in _tensors(example).values()]
    rows = [{0: torch.export.Dim.DYNAMIC}] * len(tensors)
    try:
        traced = torch.export.export(network, (tensors,), dynamic_shapes=(rows,), strict=True)
        program = torch.onnx.export(
            traced,
            input_names=network.names,
            output_names=["logits"],
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            verbose=False,
        )
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise InputError(f"{run} has a network that ONNX cannot express. {_INSTEAD}\n{cause}") from error
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    return program


def _try_other_sizes(path: Path, network: _OneCloud, config: Config, run: Path) -> None:
    """A network that branches on a cloud's size is traced along one branch, without an error."""
    session = onnxruntime.InferenceSession(path)
    for count in _TRIED_POINTS:
        tensors = _tensors(_made_up_batch(config, count))
        expected = network(list(tensors.values())).numpy()
        wrong = InputError(f"{run} has a network that ONNX gets wrong on {count} points. {_INSTEAD}")
        try:
            (logits,) = session.run(None, {name: tensor.numpy() for name, tensor in tensors.items()})
        except Exception as error:  # onnxruntime's errors share no other base
            raise wrong from error
        if logits.shape != expected.shape or (logits.argmax(1) == expected.argmax(1)).mean() < _AGREEMENT:
            raise wrong


def _recipe(config: Config, fingerprint: Fingerprint) -> dict[str, Any]:
    """What it takes to build the inputs, and to read the output."""
    inputs = config.inputs
    return {
        "format_version": 1,
        "kind": fingerprint.kind,
        "features": {name: [one.lowest, one.highest] for name, one in fingerprint.features.items()},
        "voxel": config.voxelize.size,
        "levels": config.voxelize.levels,
        "orders": sorted(set(inputs.orders) - {"feature"}),
        "columns": inputs.columns,
        "height_in_voxel": inputs.height_in_voxel,
        "relative_intensity": inputs.relative_intensity,
        "patches": config.cells.model_dump() if config.patches.voxels else None,
        "classes": {name: ids[0] for name, ids in config.source.class_map.ids.items()},
    }
