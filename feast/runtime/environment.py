"""This process's place among a job's ranks, as its launcher tells it."""

import os

RENDEZVOUS = "FEAST_MAMBA_RENDEZVOUS"  # a file in the working folder, so that no server has to listen
RANK = "FEAST_MAMBARANK"  # "own count", where Slurm does not say


def rank_of_process() -> tuple[int, int, int]:
    """Its rank, its rank on this node, and how many there are."""
    if RANK in os.environ:
        own, count = map(int, os.environ[RANK].split())
        return own, own, count
    return int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_LOCALID"]), int(os.environ["SLURM_NTASKS"])


def leads() -> bool:
    return RENDEZVOUS not in os.environ or rank_of_process()[0] == 0


def local_rank() -> int | None:
    return rank_of_process()[1] if RENDEZVOUS in os.environ else None
