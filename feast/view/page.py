"""One frame as a self-contained, interactive page."""

import numpy as np

from feast.view.colours import RAMP
from feast.view.coordinates import Coordinates
from feast.view.overlays import overlay_of
from feast.view.panels import range_rows
from feast.view.scene import scene_of
from feast.view.sheet import encoded
from feast.view.subject import Subject
from feast.view.templates import templates
from feast.view.voxel import voxel_panels


def render_page(subject: Subject, coordinates: Coordinates) -> str:
    """It holds all of the subject's rows, so thin the subject first."""
    colourings, count = subject.colourings, len(subject.xyz)
    template = templates("feast.view").get_template("viewer.html")
    return template.render(
        title=subject.title,
        run=subject.run,
        thinned=count if count < subject.cloud.usable else None,
        scene=scene_of(subject, coordinates),
        coordinates_meaning=coordinates.meaning,
        colourings=colourings,
        first="prediction" if "prediction" in colourings else "truth",
        point_size=float(np.clip(600 / np.sqrt(count), 2, 8)),
        ramp=RAMP[::17].tolist(),
        overlays=[overlay_of(subject, camera) for camera in range(len(subject.cloud.cameras))],
        rows=[
            [(panel, encoded(panel.image, ".jpg")) for panel in row]
            for row in (*range_rows(subject), voxel_panels(subject))
        ],
    )
