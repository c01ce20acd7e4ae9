"""Keys, shard writer, shard reader and the inventory of raw files."""
