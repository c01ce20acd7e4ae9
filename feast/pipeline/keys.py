"""A run's keys: the settings, the shards and the code that decide its weights, and then its scores."""

import re
from collections.abc import Iterable
from pathlib import Path

from feast.config.runs import checkpoint_path, finished_weights
from feast.data.cache import Cache
from preprocess.cache.code import code_digest, imported_files
from preprocess.cache.inventory import file_digest
from preprocess.cache.keys import key_of
from preprocess.stages.shards import Shard

_TRAINING, _SCORING = "feast.training.trainer", "feast.evaluation.evaluate"
# The code that these two import counts, except for the modules below.
_UNKEYED = (
    r"feast$|feast\.config|preprocess\.(settings|extensions)",  # settings count by their values
    r"preprocess\.(cache|datasets|formats|intake)",  # what they read counts by the shards' keys
    r"preprocess\.stages\.(catalogue|shards|store|export)|feast\.data\.cache",
    r"feast\.ops\.(.*\.)?(on_\w+|simd|backend|device)",  # every back end computes the same
    r"feast\.ops\.(self_check|cases|timing|tracing)",  # they only choose among the back ends
    r"feast\.training\.(checkpoints|curves|interruption|fingerprint)",  # bookkeeping
    r"feast\.models\.weights|feast\.vision\.source|feast\.runtime\.(signals|memory)",
    r"preprocess\.(errors|files|progress|imports)",
)


def stage_key(shards: Iterable[Shard], stage: str) -> str:
    return key_of([shard.key(stage, view) for shard in shards for view in shard.views_of(stage)])


def run_keys(cache: Cache, encoder_key: str | None) -> tuple[str, str]:
    """The key of the weights, and that of the whole run."""
    config, dataset = cache.config, cache.dataset
    scoring = [
        config.evaluate.model_dump(exclude={"tta"}),
        [dataset.scores_empty_classes, dataset.allows_no_label, list(map(str, dataset.categories.items()))],
        code_digest(code_files([_SCORING])),
    ]
    modules = [type(config.model).__module__, *(name.partition(":")[0] for name in config.own_code)]
    start, resumed = config.train.init_from, config.train.resume_from
    weights_key = key_of(
        config.recipe,
        encoder_key,
        start and file_digest(finished_weights(start)),
        resumed and file_digest(checkpoint_path(resumed, "last")),
        cache.splits,
        [stage_key(cache.shards, stage) for stage in config.needed_stages],
        code_digest(code_files([_TRAINING, *modules], r"feast\.evaluation")),
        config.keeps_best and scoring,  # the scores choose the epoch
    )
    return weights_key, key_of(config.preset, weights_key, scoring)


def code_files(modules: Iterable[str], *also_unkeyed: str) -> dict[str, Path]:
    unkeyed = re.compile("|".join([*_UNKEYED, *also_unkeyed]))
    return imported_files(modules, skips=lambda module: bool(unkeyed.match(module)))
