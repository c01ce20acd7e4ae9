"""From the cache to models and results."""
