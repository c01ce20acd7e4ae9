"""The archive for a benchmark's test server."""

import logging
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from feast.evaluation.evaluate import own_ids, run_predictor
from feast.evaluation.predictor import AS_IT_IS, augmentation_matrices
from feast.pipeline.plan import Plan
from preprocess.files import whole_file

_log = logging.getLogger(__name__)


def write_submission(plan: Plan, threads: int, path: Path) -> None:
    matrices = augmentation_matrices(plan.config.augment) if plan.config.evaluate.tta else AS_IT_IS
    labelled = run_predictor(plan, threads).label(plan.splits["test"], matrices=matrices)
    labels = ((one.frame.id, own_ids(one, plan.dataset)) for one in labelled)
    with whole_file(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as archive:
        plan.dataset.write_submission(archive, labels, uses_camera=plan.config.uses_camera)
    _log.info("%s holds %d frames", path, len(plan.splits["test"]))
