"""Where and how a job computes."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

import cv2
import torch

from feast.config.schema import Config
from feast.config.training import OpsSettings
from feast.ops.backend import Backend, choose_backend, set_backend, set_threads
from feast.ops.device import choose_device
from feast.runtime.environment import local_rank
from feast.runtime.memory import keep_freed_memory
from feast.runtime.ranks import Ranks, join_ranks
from preprocess.errors import InputError

_log = logging.getLogger(__name__)
_MOST_LOADER_WORKERS = 8
# PyTorch raises a plain RuntimeError from its allocator, from C++, and for NumPy's error in a loader process.
_OUT_OF_MEMORY = ("DefaultCPUAllocator", "std::bad_alloc", "MemoryError")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    loader_workers: int
    mixed_precision: bool
    ranks: Ranks = field(default_factory=Ranks)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.mixed_precision else nullcontext()


def take_device(ops: OpsSettings) -> tuple[torch.device, Backend]:
    """This process's device and back end, both seen to work."""
    device = choose_device(ops.device, local_rank())
    return device, choose_backend(ops.backend, device)


def start_runtime(config: Config, threads: int) -> Runtime:
    device, backend = take_device(config.ops)
    ranks = join_ranks(device.type)
    set_backend(config.ops.backend)
    set_threads(threads)
    cv2.setNumThreads(0)
    keep_freed_memory()
    workers = config.train.loader_workers
    if workers is None:
        workers = min(threads - 1, _MOST_LOADER_WORKERS) if device.type == "cuda" else 0
    precision = config.ops.precision
    if precision == "auto":
        native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bfloat16" if native else "float32"
    torch.backends.cudnn.allow_tf32 = precision != "float32"  # on by default, and it keeps only 10 bits
    _log.info(
        "device %s, back end %s, %s; %d ranks, each with %d threads and %d loader workers",
        device,
        backend,
        precision,
        ranks.count,
        threads,
        workers,
    )
    return Runtime(
        device,
        workers,
        precision != "float32",
        ranks,
    )


@contextmanager
def naming_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"the GPU ran out of memory. {remedy}\n{error}") from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(sign in str(error) for sign in _OUT_OF_MEMORY):
            raise
        raise InputError(f"the machine ran out of memory. {remedy}\n{error}".rstrip()) from None
