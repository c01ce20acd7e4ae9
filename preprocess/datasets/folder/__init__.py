"""A user's own clouds."""
