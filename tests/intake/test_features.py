import numpy as np
import pytest

from preprocess.capture import COLOUR, NORMAL
from preprocess.errors import InputError
from preprocess.intake.cloud import array_file
from tests.intake.clouds import as_file, converted, fingerprint, sweep, tile

SWEEP, TILE = sweep(9), tile(9)


@pytest.fixture(scope="module")
def scans():
    return fingerprint([as_file(sweep(seed)) for seed in range(6)], "scan")


def intensity_read(values, trained, table=SWEEP, **options):
    return converted(as_file(table, intensity=values), trained, **options).points[:, 3]


@pytest.mark.parametrize("full", [1, 100, 255, 1023, 4095, 65535])
def test_a_usual_bit_depth_is_converted_exactly(full, scans):
    np.testing.assert_allclose(intensity_read(SWEEP[:, 3] * full, scans), SWEEP[:, 3], rtol=1e-6)


@pytest.mark.parametrize(("factor", "offset"), [(7, 0), (0.001, 0), (400, 0), (4095, -2048), (25, -25)])
def test_any_other_scale_is_matched(factor, offset, scans):
    read = intensity_read(SWEEP[:, 3] * factor + offset, scans)
    assert read.mean() == pytest.approx(scans.features["intensity"].mean, rel=0.1)
    assert np.corrcoef(read, SWEEP[:, 3])[0, 1] > 0.9999


def test_one_wild_value_changes_no_other_and_a_gap_is_filled(scans):
    values = SWEEP[:, 3].copy()
    values[:2] = 60_000, np.nan
    read = intensity_read(values, scans)
    np.testing.assert_allclose(read[2:], values[2:], rtol=1e-6)
    assert read[0] < 2 and read[1] == pytest.approx(scans.features["intensity"].mean)


@pytest.mark.parametrize("blank", [0, 255, np.nan])
def test_a_blank_field_is_an_absent_one(blank, scans):
    absent = converted(array_file(SWEEP[:, :3], {}, "cloud"), scans).points[:, 3]
    np.testing.assert_array_equal(intensity_read(np.full(len(SWEEP), blank), scans), absent)
    assert absent == pytest.approx(np.mean([sweep(seed)[:, 3].mean() for seed in range(6)]), rel=0.01)


def test_a_dark_cloud_that_may_be_on_the_same_scale_is_refused_until_the_user_says(scans):
    dark = np.random.default_rng(0).uniform(0.06, 0.08, len(SWEEP))
    with pytest.raises(InputError, match=r"one material throughout.*--scale intensity=FACTOR"):
        intensity_read(dark, scans)
    np.testing.assert_allclose(intensity_read(dark, scans, scales={"intensity": 1}), dark, rtol=1e-6)
    with pytest.raises(InputError, match=r"intensity is mostly .* in training"):
        intensity_read(dark, scans, scales={"intensity": 1000})


def test_training_clouds_on_different_scales_are_all_read_alike():
    trained = fingerprint(
        [as_file(tile(n) * [1, 1, 1, gain, 1]) for n, gain in enumerate([0.1, 1, 30])], "room"
    )
    reads = [intensity_read(TILE[:, 3] * gain, trained, TILE) for gain in (0.0004, 0.13, 1, 1.2, 30)]
    np.testing.assert_allclose(reads, [reads[0]] * 5, rtol=1e-5)


@pytest.mark.parametrize(
    ("full", "tolerance"), [(1, 0), (255, 0), (4095, 0), (65535, 0), (1023, 0.02), (9000, 0.02)]
)
def test_colours_of_any_depth_and_a_dark_16_bit_tile(full, tolerance):
    rgb = np.random.default_rng(0).random((3, len(TILE)))
    trained = fingerprint(
        [as_file(TILE, **dict(zip(COLOUR, rgb[:, ::-1] * 255, strict=True)))], "room", COLOUR
    )
    stored = rgb * full
    stored[0, 0] = 65535
    read = converted(as_file(TILE, **dict(zip(COLOUR, stored, strict=True))), trained).points[:, 3:]
    np.testing.assert_allclose(read[1:], rgb.T[1:], atol=tolerance + 1e-6)
    assert read[0, 0] == 1


def test_blank_normals_are_estimated_and_other_fields_are_held_to_their_range():
    names, zeros, ones = (*NORMAL, "echo"), np.zeros(len(TILE)), np.ones(len(TILE))
    upright = dict(zip(names, [zeros, zeros, ones, TILE[:, 4]], strict=True))
    trained = fingerprint([as_file(TILE, **upright)], "room", names)
    read = converted(as_file(TILE, **upright | {"normal_z": zeros}), trained).points
    assert np.median(np.abs(read[:, 5])) > 0.99 and (read[:, 6] == TILE[:, 4]).all()
    with pytest.raises(InputError, match="--scale echo=FACTOR"):
        converted(as_file(TILE, **upright | {"echo": TILE[:, 4] * 100}), trained)
