"""The archive for a benchmark's test server."""

import logging
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from feast.data.cache import Cache
from feast.evaluation.evaluate import own_ids, run_predictor
from feast.evaluation.predictor import AS_IT_IS, augmentation_matrices
from preprocess.files import whole_file

_log = logging.getLogger(__name__)


def write_submission(cache: Cache, run: Path, threads: int, path: Path) -> None:
    matrices = augmentation_matrices(cache.config.augment) if cache.config.evaluate.tta else AS_IT_IS
    labelled = run_predictor(cache, run, threads).label(cache.splits["test"], matrices=matrices)
    labels = ((one.frame.id, own_ids(one, cache.dataset)) for one in labelled)
    with whole_file(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as archive:
        cache.dataset.write_submission(archive, labels, uses_camera=cache.config.inputs.camera)
    _log.info("%s holds %d frames", path, len(cache.splits["test"]))
