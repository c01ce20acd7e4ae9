"""Snakemake rules, presets and the files of a working folder; installed as `feast_workflow`."""
