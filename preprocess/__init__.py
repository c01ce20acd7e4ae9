"""From raw files to the cache. Never imports torch or feast."""
