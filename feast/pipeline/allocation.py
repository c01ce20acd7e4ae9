"""What the rule of a GPU job tells the job about its resources, and what the job tells a retry."""

import os
from pathlib import Path
from typing import Any

from feast.config.training import OpsSettings
from feast.ops.cards import ASKED
from feast.pipeline.steps import LAST_CONFIG, STATE
from preprocess.errors import InputError
from preprocess.files import write_text

GPU_FAULT, GPU_WORKED = STATE / "gpu-fault.txt", STATE / "gpu-worked"
_CPUS_PER_GPU = "FEAST_MAMBA_CPUS_PER_GPU"  # 0 where the rule's threads decide
_SRUN_TASKS = "FEAST_MAMBA_SRUN_TASKS"


def job_variables(wildcards: Any, resources: Any) -> str:
    """Assignments for the job's shell. The resources are read as Slurm's executor reads them."""
    asked = bool(resources.get("gpu") or "gpu" in resources.get("gres", ""))
    per_gpu = resources.get("cpus_per_gpu", 0) if asked and not resources.get("cpus_per_task") else 0
    tasks = resources.get("tasks_per_node", 1) if resources.get("mpi") else 0
    return f"{ASKED}={int(asked)} {_CPUS_PER_GPU}={max(per_gpu, 0)} {_SRUN_TASKS}={tasks}"


def srun_tasks() -> int:
    """Tasks a node, or 0. With the resource `mpi`, Slurm's executor leaves it to the job to start them."""
    return int(os.environ.get(_SRUN_TASKS, 0))


def threads_of_rank(threads: int, processes: int, *, by_srun: bool) -> int:
    """For each of a node's processes, given the rule's threads."""
    per_gpu = int(os.environ.get(_CPUS_PER_GPU, 0))
    if by_srun:  # Slurm's count is for each task
        return per_gpu or threads
    on_node = min(per_gpu * processes, len(os.sched_getaffinity(0))) or threads
    return max(on_node // processes, 1)


def try_device(ops: OpsSettings) -> None:
    """Before any data is read. The outcome tells Snakemake whether a retry could do better."""
    from feast.runtime.runtime import take_device

    try:
        device, _ = take_device(ops)
    except InputError as error:
        write_text(GPU_FAULT, str(error))
        raise
    if device.type == "cuda":
        write_text(GPU_WORKED, "")


def refuse_futile_retry(wildcards: Any, attempt: int) -> None:
    """Stop rather than queue again for a GPU that cannot be used, unless another job's GPU has worked.

    It poses as a resource, because Snakemake asks a rule for nothing else between two attempts.
    """
    if attempt > 1 and _of_this_call(GPU_FAULT) and not _of_this_call(GPU_WORKED):
        raise InputError(f"the job is not tried again, because {GPU_FAULT.read_text(encoding='utf-8')}")


def _of_this_call(note: Path) -> bool:
    """Each call of snakemake writes its config as it starts, so both times are the file system's own."""
    return note.exists() and LAST_CONFIG.exists() and note.stat().st_mtime >= LAST_CONFIG.stat().st_mtime
