"""Where and how a job computes."""

import logging
from dataclasses import dataclass

import cv2
import torch

from feast.config.schema import Config
from feast.models.layers import Execution
from feast.ops.backend import choose_backend, set_threads
from preprocess.errors import InputError

_log = logging.getLogger(__name__)
_MOST_LOADER_WORKERS = 8


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    execution: Execution
    loader_workers: int


def start_runtime(config: Config, threads: int) -> Runtime:
    has_gpu = torch.cuda.is_available()
    if config.ops.device == "cuda" and not has_gpu:
        raise InputError(
            "ops.device is cuda, but PyTorch finds no GPU. Ask for one, or set ops.device: auto."
        )
    device = torch.device("cuda" if has_gpu and config.ops.device != "cpu" else "cpu")
    backend = choose_backend(config.ops.backend, device)
    set_threads(threads)
    cv2.setNumThreads(0)
    workers = config.train.loader_workers
    if workers is None:
        workers = min(threads - 1, _MOST_LOADER_WORKERS) if device.type == "cuda" else 0
    _log.info("device %s, back end %s, %d threads, %d loader workers", device, backend, threads, workers)
    return Runtime(device, Execution(backend, config.train.checkpoint_activations), workers)
