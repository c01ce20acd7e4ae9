import numpy as np
import pytest

from preprocess.cache.inventory import Inventory, file_digest, sampled_digest
from preprocess.cache.keys import content_digest

CONTENT = np.random.RandomState(0).bytes(3_000_001)


@pytest.mark.parametrize("size", [0, 5, len(CONTENT)])
def test_a_streamed_digest_is_the_contents(tmp_path, size):
    (tmp_path / "file").write_bytes(CONTENT[:size])
    assert file_digest(tmp_path / "file") == content_digest(CONTENT[:size])


def test_a_sampled_digest_sees_the_size_and_both_ends(tmp_path):
    versions = [CONTENT, b"x" + CONTENT[1:], CONTENT[:-1] + b"x", bytes(2**20), bytes(2**20 + 1), b"", b"a"]
    digests = set()
    for content in versions:
        (tmp_path / "file").write_bytes(content)
        digests.add(sampled_digest(tmp_path / "file"))
    assert len(digests) == len(versions)


@pytest.mark.parametrize("damage", [b"", b'{"folders": {', b"[]", b"\xff\0"])
def test_a_damaged_inventory_is_made_again(tmp_path, damage, caplog):
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/file").write_bytes(b"points")

    def digests():
        inventory = Inventory(tmp_path / "raw", tmp_path / "cache", rescan=False)
        return inventory.digests((".", name) for name in inventory.sizes("."))

    expected, (kept,) = digests(), (tmp_path / "cache/inventory").iterdir()
    whole = kept.read_bytes()
    kept.write_bytes(damage)
    assert digests() == expected and kept.read_bytes() == whole and f"{kept} is damaged" in caplog.text
