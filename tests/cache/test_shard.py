import json
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocess.cache import writer
from preprocess.cache.entry import ArraySpec, NewEntry
from preprocess.cache.reader import ShardReader
from preprocess.cache.writer import write_shard
from preprocess.errors import InputError

SPECS = {"xyz": ArraySpec(("point", "axis"), "places"), "flag": ArraySpec(("point",), "flags")}


@pytest.fixture(scope="module", autouse=True)
def small_files():
    """Chunks of 16,384 points, and two of them to a file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_CHUNK_BYTES", 1)
        patch.setattr(writer, "_FILE_BYTES", 2 * 16384 * 12)
        yield


def entries(lengths):
    random = np.random.default_rng(0)
    return [
        (
            f"f{place}",
            NewEntry({"xyz": random.random((n, 3), np.float32), "flag": random.random(n) < 0.5}, {"n": n}),
        )
        for place, n in enumerate(lengths)
    ]


@settings(max_examples=12)
@given(st.lists(st.sampled_from([0, 1, 5, 16383, 16384, 16385, 32768, 70000]), min_size=1, max_size=4))
def test_frames_come_back_across_chunks_and_files_and_plain_zarr_reads_them(lengths):
    with tempfile.TemporaryDirectory() as folder:
        path, written = Path(folder) / "shard.zarr", entries(lengths)
        write_shard(path, SPECS, written, {"stage": "test"})
        reader, group = ShardReader(path), zarr.open_group(path, mode="r")
        for place, (frame_id, entry) in enumerate(written):
            assert reader.entry(frame_id).facts == entry.facts
            for name, rows in entry.arrays.items():
                start, stop = group[name].attrs["offsets"][place : place + 2]
                np.testing.assert_array_equal(group[name][start:stop], rows)
                np.testing.assert_array_equal(reader.entry(frame_id).read(name), rows)
                np.testing.assert_array_equal(reader.entry(frame_id).read(name, 3, 16390), rows[3:16390])


def test_an_array_may_have_no_columns(tmp_path):
    write_shard(
        tmp_path / "s.zarr", {"xyz": SPECS["xyz"]}, [("f0", NewEntry({"xyz": np.empty((20000, 0))}))], {}
    )
    assert ShardReader(tmp_path / "s.zarr").entry("f0").read("xyz").shape == (20000, 0)
    assert zarr.open_group(tmp_path / "s.zarr", mode="r")["xyz"][:].shape == (20000, 0)


def test_xarray_opens_a_shard(tmp_path):
    written = entries([10, 20000])
    write_shard(tmp_path / "s.zarr", SPECS, written, {"stage": "test"})
    opened = xarray.open_zarr(tmp_path / "s.zarr", consolidated=False, chunks=None)
    assert dict(opened.sizes) == {"point": 20010, "axis": 3}
    np.testing.assert_array_equal(opened["xyz"][10:], written[1][1].arrays["xyz"])


@pytest.mark.parametrize("name", ["c.0.0", "c.1.0", "c.2.0", "zarr.json"])
@pytest.mark.parametrize("damage", ["flipped", "truncated", "emptied", "deleted"])
def test_damage_is_an_error_and_never_zeros(tmp_path, damage, name):
    write_shard(tmp_path / "s.zarr", SPECS, entries([70000]), {})
    assert ShardReader.fault_of(tmp_path / "s.zarr", SPECS) is None
    file = tmp_path / "s.zarr/xyz" / name
    stored = bytearray(file.read_bytes())
    stored[0] ^= damage == "flipped"
    file.write_bytes({"truncated": stored[:-9], "emptied": b""}.get(damage, stored))
    if damage == "deleted":
        file.unlink()
    with pytest.raises(InputError, match=r"xyz is missing or damaged.*Delete .*s\.zarr"):
        ShardReader(tmp_path / "s.zarr").entry("f0").read("xyz")
    assert damage == "flipped" or "xyz is missing" in ShardReader.fault_of(tmp_path / "s.zarr", SPECS)


def test_a_reader_goes_on_when_a_damaged_shard_is_rebuilt_in_another_layout(tmp_path, monkeypatch):
    written = entries([70000])
    write_shard(tmp_path / "s.zarr", SPECS, written, {})
    entry = ShardReader(tmp_path / "s.zarr").entry("f0")
    (tmp_path / "s.zarr/xyz/c.1.0").unlink()
    with pytest.raises(InputError):
        entry.read("xyz")
    monkeypatch.setattr(writer, "_FILE_BYTES", 1 << 22)
    write_shard(tmp_path / "s.zarr", SPECS, written, {}, replace=True)
    np.testing.assert_array_equal(entry.read("xyz"), written[0][1].arrays["xyz"])


def test_zeros_are_stored_like_any_other_values(tmp_path):
    write_shard(tmp_path / "s.zarr", {"xyz": SPECS["xyz"]}, [("f0", NewEntry({"xyz": np.zeros((9, 3))}))], {})
    assert not ShardReader(tmp_path / "s.zarr").entry("f0").read("xyz").any()


def test_memory_does_not_grow_with_the_frames(tmp_path):
    ((_, entry),) = entries([100_000])
    tracemalloc.start()
    write_shard(tmp_path / "s.zarr", SPECS, ((f"f{place}", entry) for place in range(20)), {})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * entry.arrays["xyz"].nbytes


def test_a_writer_that_is_overtaken_never_publishes_the_rest_of_its_draft(tmp_path):
    def overtaken():
        yield from entries([70000])
        write_shard(tmp_path / "s.zarr", SPECS, entries([5]), {}, replace=True)
        yield from entries([70000])

    write_shard(tmp_path / "s.zarr", SPECS, overtaken(), {}, replace=True)
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]
    assert len(ShardReader(tmp_path / "s.zarr").entry("f0").read("xyz")) == 5


def test_a_stored_shard_of_format_2_opens():
    """Its array has two files."""
    shard = ShardReader(Path(__file__).with_name("format-2.zarr"))
    assert shard.attributes["format_version"] == 2
    np.testing.assert_array_equal(shard.entry("b").read("cells"), np.arange(60).reshape(20, 3)[5:])


def test_a_failed_rewrite_leaves_the_former_shard_and_nothing_else(tmp_path):
    def failing():
        yield from entries([7])
        raise OSError("disk full")

    write_shard(tmp_path / "s.zarr", SPECS, entries([5]), {})
    with pytest.raises(OSError, match="disk full"):
        write_shard(tmp_path / "s.zarr", SPECS, failing(), {}, replace=True)
    assert [path.name for path in tmp_path.iterdir()] == ["s.zarr"]
    assert len(ShardReader(tmp_path / "s.zarr").entry("f0").read("xyz")) == 5


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "zarr.json").write_text(json.dumps({"attributes": {"format_version": 99}}))
    with pytest.raises(InputError, match="Upgrade"):
        ShardReader(tmp_path)
