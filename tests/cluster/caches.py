def shard_bytes(cache):
    return {
        path.relative_to(cache): path.read_bytes() for path in cache.glob("*/*.zarr/**/*") if path.is_file()
    }


def data_file(shard):
    """The largest of a shard's arrays."""
    return max(shard.glob("*/c.*"), key=lambda path: (path.stat().st_size, path))


def overwrite_first_byte(path):
    path.write_bytes(b"x" + path.read_bytes()[1:])
