"""An audit of the configured data, from the raw files alone."""
