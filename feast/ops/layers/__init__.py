"""Plain layers, which take no back end: a kernel runs on float32 CPU rows, and PyTorch on all else."""
