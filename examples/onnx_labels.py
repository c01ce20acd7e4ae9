"""Label a cloud with a file from `feast-mamba export RUN --out model.onnx`. It does not import PyTorch.

`python onnx_labels.py model.onnx points.npy labels.npy` reads x, y and z in metres, and then the features.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from preprocess.capture import Capture
from preprocess.geometry.adjacency import adjacency_tables
from preprocess.geometry.columns import column_heights
from preprocess.geometry.voxels import centroid_offsets, voxelize
from preprocess.stages.catalogue import ConfiguredStage
from preprocess.stages.ingest import INGEST
from preprocess.stages.memory import computed_frame
from preprocess.stages.patches import PATCHES, CellSettings, height_inputs
from preprocess.stages.serialize import level_order


def prepared(points: np.ndarray, recipe: dict) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coordinates and features of the usable points, and their rows in `points`."""
    # Map coordinates come near the origin before they become float32. A scan's origin is its sensor.
    offset = np.nanmedian(points[:, :3], axis=0).round() if recipe["kind"] == "room" else np.zeros(3)
    near = np.column_stack([points[:, :3] - offset, points[:, 3:]]).astype(np.float32)
    capture = Capture(near, np.full(len(near), -1, np.int16), (), Path(), recipe["kind"], tuple(offset))
    cut = recipe["patches"] and CellSettings(**recipe["patches"])
    stages = {"ingest": ConfiguredStage(INGEST, None), "patches": ConfiguredStage(PATCHES, cut)}
    frame = computed_frame("cloud", capture, stages)
    cloud = frame.load(INGEST)
    if not cut:
        return cloud.xyz, cloud.features.copy(), cloud.file_rows[: len(cloud.xyz)]
    cells = frame.load(PATCHES)
    patch = cells.read(np.arange(len(cells.places)))
    patch.features[:, -3:] = height_inputs(patch.features[:, -3:], recipe["voxel"])
    return patch.xyz, patch.features, cloud.file_rows[patch.rows]


def graph_inputs(xyz: np.ndarray, features: np.ndarray, recipe: dict) -> dict[str, np.ndarray]:
    edge, names = recipe["voxel"], list(recipe["features"])
    voxels = voxelize(xyz, edge, recipe["levels"])
    if recipe["relative_intensity"] and "intensity" in names:
        intensity = features[:, names.index("intensity")]
        intensity /= np.abs(intensity).mean() or 1
    columns = [features, column_heights(xyz, recipe["columns"])] if recipe["columns"] else [features]
    if recipe["height_in_voxel"]:
        columns.append(xyz[:, 2] / edge - voxels.levels[0].cells[voxels.point_to_voxel, 2])
    inputs, finer = {"xyz": xyz, "features": np.column_stack(columns).astype(np.float32)}, xyz
    for number, (level, table) in enumerate(zip(voxels.levels, adjacency_tables(voxels), strict=True)):
        inputs[f"from_finer_{number}"] = level.from_finer.astype(np.int64)
        inputs[f"finer_offsets_{number}"] = centroid_offsets(finer, level) / (edge * 2**number)
        inputs[f"cells_{number}"], inputs[f"adjacent_{number}"] = level.cells, table
        for name in recipe["orders"]:
            inputs[f"order_{name}_{number}"] = level_order(level, name).astype(np.int64)
        finer = level.centroids
    return inputs


def label(model: str, points: np.ndarray) -> np.ndarray:
    """The class id of each point, or -1 for one that is not finite or lies at the sensor."""
    session = onnxruntime.InferenceSession(model)
    recipe = json.loads(session.get_modelmeta().custom_metadata_map["feast_mamba"])
    if points.shape[1:] != (3 + len(recipe["features"]),):
        raise ValueError(f"Give the columns {', '.join(['x', 'y', 'z', *recipe['features']])}.")
    for values, (name, (low, high)) in zip(points[:, 3:].T, recipe["features"].items(), strict=True):
        if not 2 * low - high <= np.nanmedian(values) <= 2 * high - low:
            raise ValueError(f"Scale {name} as in training, where it lay between {low:g} and {high:g}.")
    xyz, features, rows = prepared(points, recipe)
    (logits,) = session.run(None, graph_inputs(xyz, features, recipe))
    labels = np.full(len(points), -1)
    labels[rows] = np.array(list(recipe["classes"].values()))[logits.argmax(axis=1)]
    return labels


if __name__ == "__main__":
    np.save(sys.argv[3], label(sys.argv[1], np.load(sys.argv[2])))
