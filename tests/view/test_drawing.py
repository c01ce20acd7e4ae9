import numpy as np
import pytest

from feast.view.colours import BACKGROUND, RAMP, Legend, by_class, by_error, by_value, class_colour
from feast.view.render import AZIMUTH, ELEVATION, Rendering, cut_height
from feast.view.sheet import Panel, compose

RED, GREEN, BLUE = 255 * np.eye(3, dtype=np.uint8)


def where(image, colour):
    return np.argwhere((image == colour).all(axis=2))


@pytest.mark.parametrize("step", [1, -1])
def test_the_nearer_point_hides_the_farther_and_up_is_up(step):
    toward_viewer = [*np.cos(ELEVATION) * np.array([np.sin(AZIMUTH), -np.cos(AZIMUTH)]), np.sin(ELEVATION)]
    xyz, rgb = np.array([[0, 0, 0], toward_viewer, [0, 0, 1]]), np.array([RED, GREEN, BLUE])
    image = Rendering(xyz[::step], "object", (101, 101)).paint(rgb[::step])
    assert not len(where(image, RED)) and tuple(image[0, 0]) == BACKGROUND
    # The points span 92% of the height.
    np.testing.assert_allclose(where(image, GREEN).mean(axis=0), [96.5, 50], atol=1)
    np.testing.assert_allclose(where(image, BLUE).mean(axis=0), [3.5, 50], atol=1)


def test_one_point_is_drawn_in_the_middle():
    image = Rendering(np.ones((1, 3)), "scan", (20, 20)).paint(np.array([RED]))
    np.testing.assert_allclose(where(image, RED).mean(axis=0), 10, atol=0.5)


def test_a_ceiling_is_cut_away_but_a_tree_top_is_not():
    xyz = np.zeros((100, 3))
    xyz[70:, 2] = 3
    assert 2 < cut_height(xyz, "room") < 3
    assert cut_height(xyz, "scan") == cut_height(5 * xyz, "room") == np.inf


def test_colourings_worked_on_paper():
    errors = by_error(np.array([0, 1, 1, 1, -1]), np.array([0, 1, 1, -1, 0]))
    assert errors.values.tolist() == [0, 0, 0, 1, -1] and "25.0%" in errors.title
    classes = by_class("", np.array([2, -1]), ["a", "b", "c"])
    assert [name for name, _ in classes.legend.swatches] == ["c", "no label"]
    np.testing.assert_array_equal(by_value("", np.r_[0:1:200j, 1e6]).rgb[[0, -2]], RAMP[[0, 255]])
    assert len({class_colour(number) for number in range(300)}) == 300


def test_a_legend_wraps_and_takes_any_text():
    names = ["<b>car", "Fußgänger 車", "a\0b\n\udcff", "long " * 100]
    legend = Legend([(name, (1, 2, number)) for number, name in enumerate(names)])
    sheet = compose(names[2], [[Panel(names[3], np.zeros((10, 200, 3), np.uint8), legend)], []])
    assert [len(where(sheet, colour)) for _, colour in legend.swatches] == [144] * 4
