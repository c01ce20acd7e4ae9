"""A run's report, the page that compares runs, and the ablations' tables."""
