"""A folder for each model. Its `MODEL` is a subclass of `base.Model`."""
