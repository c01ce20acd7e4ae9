"""This process's place among a job's ranks, as its launcher tells it in torchrun's variables."""

import os

RENDEZVOUS = "FEAST_MAMBA_RENDEZVOUS"  # a file where our own ranks meet, so that no server has to listen
_FROM_SLURM = {"RANK": "SLURM_PROCID", "LOCAL_RANK": "SLURM_LOCALID", "WORLD_SIZE": "SLURM_NTASKS"}
_OF_TORCHRUN = (*_FROM_SLURM, "MASTER_ADDR", "MASTER_PORT")


def is_rank() -> bool:
    """Containers often set some of torchrun's variables, so only all of them count."""
    return RENDEZVOUS in os.environ or all(map(os.environ.get, _OF_TORCHRUN))


def ignore_stray_ranks() -> None:
    """For a job or a command, which starts its own ranks and would wait in vain for any others."""
    if RENDEZVOUS not in os.environ:
        for name in _OF_TORCHRUN:
            os.environ.pop(name, None)
    elif "RANK" not in os.environ:  # srun started it, and names a rank in its own way
        os.environ.update({name: os.environ[in_slurm] for name, in_slurm in _FROM_SLURM.items()})


def leads() -> bool:
    return not is_rank() or int(os.environ["RANK"]) == 0


def local_rank() -> int | None:
    return int(os.environ["LOCAL_RANK"]) if is_rank() else None


def cores_of_rank() -> int:
    sharing = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) if is_rank() else 1
    return max(len(os.sched_getaffinity(0)) // sharing, 1)
