"""What the Snakemake rules call: planning, frozen jobs and their entry point."""
