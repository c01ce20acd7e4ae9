"""The `feast-mamba` command."""
