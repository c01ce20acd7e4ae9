"""The benchmarks of single objects."""
