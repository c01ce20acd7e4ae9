"""One frame as a self-contained, interactive page."""

import base64
import zlib
from importlib.resources import files

import numpy as np

from feast.view.colours import RAMP
from feast.view.panels import image_rows
from feast.view.render import AZIMUTH, ELEVATION, cut_height, framed
from feast.view.sheet import encoded
from feast.view.subject import Subject
from feast.view.templates import templates
from feast.view.voxel import voxel_panels
from preprocess.arrays import Array
from preprocess.stages.voxelize import VOXELIZE

MAX_POINTS = 1_000_000


def render_page(subject: Subject) -> str:
    cloud, colourings = subject.cloud, subject.colourings
    rows = np.arange(cloud.usable)
    if cloud.usable > MAX_POINTS:
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_POINTS, replace=False))
    middle, extent = framed(cloud.xyz, cloud.kind)
    low, high = np.percentile(cloud.xyz[:, 2], [0.1, 99.9]).tolist()
    scene = {
        "xyz": _packed(cloud.xyz[rows].astype("<f4")),
        "colours": {name: _packed(colouring.rgb[rows]) for name, colouring in colourings.items()},
        "view": {
            "target": middle.tolist(),
            "distance": (0.8 if cloud.kind == "scan" else 1.3) * float(np.linalg.norm(extent)),
            "azimuth": AZIMUTH,
            "elevation": ELEVATION,
        },
        "heights": [low, high],
        "cut": min(cut_height(cloud.xyz, cloud.kind), high),
        "voxel": None,
    }
    if subject.voxel is not None:
        centroids = subject.frame.load(VOXELIZE).levels[0].centroids
        reach = np.abs(centroids[subject.roles > 0] - centroids[subject.voxel]).max() or extent.max() / 100
        scene["voxel"] = {"target": centroids[subject.voxel].tolist(), "distance": 5 * float(reach)}
    template = templates("feast.view").get_template("viewer.html")
    return template.render(
        title=subject.title,
        thinned=f"{len(rows):,}" if len(rows) < cloud.usable else None,
        scene=scene,
        colourings=colourings,
        first="prediction" if "prediction" in colourings else "truth",
        point_size=float(np.clip(600 / np.sqrt(len(rows)), 2, 8)),
        ramp=RAMP[::17].tolist(),
        rows=[
            [(panel, encoded(panel.image, ".jpg")) for panel in row]
            for row in (*image_rows(subject), voxel_panels(subject))
        ],
        script=(files("feast.view") / "viewer.js").read_text(encoding="utf-8"),
    )


def _packed(array: Array) -> str:
    return base64.b64encode(zlib.compress(array.tobytes(), 3)).decode()
