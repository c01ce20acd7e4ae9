"""The fingerprint of a run's training data."""

from collections import Counter

import numpy as np

from feast.data.cache import Cache
from preprocess.intake.cloud import SetAside, array_file, metric_cloud
from preprocess.intake.fingerprint import Fingerprint, fingerprint_of, profile_of
from preprocess.intake.options import Options
from preprocess.stages.ingest import INGEST

_MOST_FRAMES = 128


def training_fingerprint(cache: Cache) -> Fingerprint:
    """A folder has one before ingest. A benchmark's comes from evenly spaced frames of the cache."""
    if cache.fingerprint:
        return cache.fingerprint
    ids, names, store = cache.splits["train"], cache.dataset.features, cache.store
    as_stored = Options(scales=dict.fromkeys(names, 1.0))
    profiles, counts = [], Counter[int]()
    for frame_id in ids[:: -(-len(ids) // _MOST_FRAMES)]:
        cloud = store.frame(frame_id).load(INGEST)
        file = array_file(cloud.xyz + cloud.origin, dict(zip(names, cloud.features.T, strict=True)), frame_id)
        profiles.append(profile_of(metric_cloud(file, as_stored, SetAside()), names, cloud.kind))
        counts.update(dict(enumerate(np.bincount(cloud.classes[cloud.classes >= 0]).tolist())))
    by_name = {name: counts[number] for number, name in enumerate(cache.dataset.class_map.names)}
    return fingerprint_of(profiles, cloud.kind, names, by_name, as_stored)
