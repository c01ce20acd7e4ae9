"""What the viewer's scripts are given, as JSON values. scripts/unpack.js reads the arrays."""

import base64
import zlib
from typing import Any

import numpy as np

from feast.view.coordinates import Coordinates
from feast.view.render import AZIMUTH, ELEVATION, cut_height, framed
from feast.view.subject import Subject
from preprocess.arrays import Array
from preprocess.stages.voxelize import VOXELIZE


def scene_of(subject: Subject, coordinates: Coordinates) -> dict[str, Any]:
    xyz, kind, colourings = subject.xyz, subject.cloud.kind, subject.colourings
    middle, extent = framed(xyz, kind)
    low, high = np.percentile(xyz[:, 2], [0.1, 99.9]).tolist()
    confidence = colourings.get("confidence")
    return {
        "xyz": _packed(xyz),
        "coordinates": [_exact(values) for values in coordinates.xyz.T],
        "confidence": confidence and _packed(confidence.values.astype(np.float32)),
        "colours": {name: _packed(one.rgb) for name, one in colourings.items()},
        "categories": {
            name: {
                "names": [title for title, _ in one.legend.swatches],
                "places": _packed(one.places.astype(np.uint16)),
            }
            for name, one in colourings.items()
            if one.places is not None
        },
        "view": {
            "target": middle.tolist(),
            "distance": (0.8 if kind == "scan" else 1.3) * float(np.linalg.norm(extent)),
            "azimuth": AZIMUTH,
            "elevation": ELEVATION,
        },
        "unit": "" if kind == "object" else "m",
        "heights": [low, high],
        "cut": min(cut_height(xyz, kind), high),
        "voxel": None if subject.voxel is None else _voxel_view(subject, extent),
    }


def _voxel_view(subject: Subject, extent: Array) -> dict[str, Any]:
    centroids = subject.frame.load(VOXELIZE).levels[0].centroids
    reach = np.abs(centroids[subject.roles > 0] - centroids[subject.voxel]).max() or extent.max() / 100
    return {"target": centroids[subject.voxel].tolist(), "distance": 5 * float(reach)}


def _exact(values: Array) -> dict[str, Any]:
    """Most files have a fixed number of decimals. As whole numbers, these print cleanly and pack small."""
    rounding = 4 * np.spacing(max(float(np.abs(values).max()), 1.0))
    # Only steps far coarser than the type's own rounding can be told from chance.
    for decimals in range(min(int(-np.log10(100 * rounding)), 12) + 1 if values.dtype == np.float64 else 0):
        whole = np.rint(values * 10.0**decimals)
        if np.abs(whole / 10.0**decimals - values).max() <= rounding:
            return {"decimals": decimals, "values": _packed(whole)}
    return {"decimals": None, "values": _packed(values)}


def _packed(array: Array) -> dict[str, Any]:
    """A row's first bytes for all rows, then the second ones, which deflates far better."""
    rows = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(len(array), -1).view(np.uint8)
    data = base64.b64encode(zlib.compress(rows.T.tobytes(), 1)).decode()
    return {"type": array.dtype.name, "rows": len(array), "data": data}
