"""Settings that follow from a folder's data by fixed rules, each with its reason."""
