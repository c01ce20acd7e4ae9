"""One subpackage a source, with its reader in `dataset.py`. The object benchmarks share one."""
