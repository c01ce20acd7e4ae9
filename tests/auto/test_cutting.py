"""Labels that do not depend on how a survey was cut, or on where it lies."""

import struct
from collections import Counter

import laspy
import numpy as np
import pytest

import feast
from feast.config.predict import PredictSettings
from feast.evaluation import blocks
from feast.pipeline.prediction import plan_prediction, request_of
from feast.predict import files, lending, tiling
from feast.predict.inputs import find_inputs
from preprocess.formats.points import read_points
from preprocess.intake.options import Options
from tests.auto.towns import SIDE, town, write_tile
from tests.intake.clouds import UTM, VEGETATION, write_las
from tests.predict.runs import predict

TOWN = town(2)


@pytest.fixture(scope="module")
def labeller(town_run):
    return feast.Labeller(town_run, threads=1)


def labelling(labeller, table):
    returns = {"return_number": np.ones(len(table)), "number_of_returns": 1 + (table[:, 4] == VEGETATION)}
    return labeller.predict(table[:, :3], returns, unit="m")


@pytest.fixture(scope="module")
def whole(labeller):
    return labelling(labeller, TOWN)


def agreement(whole, labels, confidence):
    """The confidence shows a changed input long before the label does."""
    return ((labels == whole.labels) & (np.abs(confidence - whole.confidence) < 0.005)).mean()


def write_pieces(folder, across):
    """Returns each point's piece."""
    pieces = ((TOWN[:, :2] - UTM[:2]) * across // (SIDE + 0.01)).astype(int) @ [across, 1]
    for number in range(across**2):
        write_tile(folder / f"{number:02}.las", TOWN[pieces == number])
    return pieces


def reassembled(folder, pieces):
    clouds = [laspy.read(path) for path in sorted(folder.glob("*.las"))]
    order = pieces.argsort(kind="stable").argsort()
    return [np.concatenate([one[name] for one in clouds])[order] for name in ("classification", "confidence")]


def test_sixteen_pieces_get_the_labels_of_the_whole(town_run, labeller, whole, tmp_path, monkeypatch):
    pieces, reads = write_pieces(tmp_path / "in", 4), Counter()
    for module in (files, lending):
        monkeypatch.setattr(module, "read_points", lambda path, _: reads.update([path]) or read_points(path))
    predict(town_run, tmp_path / "in", "--out", tmp_path / "out", "--unit", "m")
    assert agreement(whole, *reassembled(tmp_path / "out", pieces)) > 0.99
    assert sorted(reads.values()) == [1] + [2] * 15
    on_roof = pieces == 5  # alone, it cannot tell that it is not the ground
    assert (labelling(labeller, TOWN[on_roof]).labels != whole.labels[on_roof]).mean() > 0.5


def test_a_cloud_in_blocks_gets_the_labels_of_the_whole(labeller, whole, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_POINTS", 4000)
    strays = TOWN[:2] + np.outer([-1, 1], [5000, 5000, 0, 0, 0])
    found = labelling(labeller, np.vstack([TOWN, strays]))
    assert agreement(whole, found.labels[:-2], found.confidence[:-2]) > 0.99


def test_a_shift_changes_few_labels_and_none_if_it_keeps_the_grid(labeller, whole):
    found = labelling(labeller, TOWN + np.array([-500_000 // 64 * 64, 6400, -320, 0, 0]))
    assert agreement(whole, found.labels, found.confidence) > 0.999
    shifted = labelling(labeller, TOWN + np.array([1234.56, -78.91, 2.34, 0, 0]))
    assert (shifted.labels == whole.labels).mean() > 0.98


def test_jobs_borrow_from_each_others_files_and_a_new_tile_makes_its_neighbours_due(
    town_run, labeller, whole, tmp_path
):
    asked = PredictSettings(inputs=tmp_path / "in", out=tmp_path / "out", jobs=2, unit="m")

    def label_what_is_due():
        plan = plan_prediction(asked, town_run, "cpu", all_due=False, on_cluster=False)
        for job, share in enumerate(plan.shares):
            loop = files.FileLabeller(labeller, plan.inputs, plan.out, request_of(asked), job)
            failures.extend(loop.label(share, resume=True))
        return [one.path.stem for share in plan.shares for one in share]

    pieces, failures = write_pieces(tmp_path / "in", 2), []
    write_tile(tmp_path / "in/elsewhere/far.las", TOWN[pieces == 0] + [1000, 0, 0, 0, 0])
    last = tmp_path / "in/03.las"
    content = last.read_bytes()
    last.write_bytes(content[:-1000])
    assert len(label_what_is_due()) == 5 and len(failures) == 1 and "03.las is truncated" in failures[0]
    last.write_bytes(content)
    assert label_what_is_due() == ["00", "01", "02", "03"] and not label_what_is_due()
    assert agreement(whole, *reassembled(tmp_path / "out", pieces)) > 0.99


def test_a_neighbour_lends_all_near_points_and_farther_out_the_lowest_of_each_column(labeller, tmp_path):
    level = TOWN[:, :3] * [1, 1, 0] + np.outer(np.random.default_rng(0).random(len(TOWN)), [0, 0, 0.2])
    file = read_points(write_tile(tmp_path / "a.las", np.column_stack([level, TOWN[:, 3:]])))
    (rim,) = labeller.rim(file, Options(unit="m"))
    to_the_west = np.array([[-50, 0, 0], [0, SIDE, 1]]) + UTM * [1, 1, 0]
    lent = rim.around(to_the_west, labeller.config.cells).xyz
    edge = UTM[0] + 16
    assert (lent[:, 0] <= edge).sum() == (file.xyz[:, 0] <= edge).sum()

    def lowest(xyz):
        xyz = xyz[xyz[:, 0] > edge]
        return {(round(x, 2) // 2, round(y, 2) // 2): z for x, y, z in xyz[np.argsort(-xyz[:, 2])].tolist()}

    floors = lowest(lent)
    assert floors.items() <= lowest(file.xyz).items() and len(floors) > 0.99 * 52 * 60
    assert (lent[:, 0] > edge).sum() == len(floors)


def test_rims_are_kept_only_while_a_later_tile_needs_them(labeller, tmp_path):
    for number in range(8):  # of a row, in which each reaches the next alone
        write_tile(tmp_path / f"in/{number}.las", TOWN[::10] + np.array([250 * number, 0, 0, 0, 0]))
    inputs, options = find_inputs([tmp_path / "in"], tmp_path / "out", as_npy=False), Options(unit="m")
    row = tiling.Tiling(inputs, labeller.config, options, {})
    lenders, kept = (
        lending.Lenders(labeller, options, row, {one: row.neighbours(one) for one in inputs}, tmp_path),
        [],
    )
    for one in inputs:
        lenders.margins(one, read_points(one.path))
        lenders.release(one)
        kept.append(len(list(tmp_path.glob("*.npz"))))
    assert kept == [2] * 6 + [1, 0]


def write_box(path, x, y=0, z=0, **options):
    """100 m wide and 10 m high. A text file has no header to give its box."""
    table = np.array([[0, 0, 0, 1, 2], [100, 100, 10, 1, 2], [50, 50, 5, 1, 2]]) + np.array([x, y, z, 0, 0])
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".las":
        return write_las(path, table, **options)
    return np.savetxt(path, table[:, :3], header="x y z", comments="")


def neighbours_of_a(folder, config, known=None, **options):
    inputs = find_inputs([folder], folder / "out", as_npy=False)
    found = tiling.Tiling(inputs, config, Options(**options), known or {})
    (own,) = (one for one in inputs if one.place == "a.las")
    return sorted(one.place for one in found.neighbours(own)), found.known


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({"b.las": (100,), "c.txt": (-100, 100), "sub/d.las": (0, -300)}, ["b.las", "c.txt", "sub/d.las"]),
        ({"rounded.las": (99.9,), "far.las": (0, 330)}, ["rounded.las"]),
        ({"same_origin.las": (3, -2), "upstairs.las": (100, 0, 11)}, []),
        ({"b.las": (100,), "overlaps_b.las": (150,)}, []),
        ({"b.las": (100,), "b.txt": (100,), "later/a.las": (0,), "later/b.las": (100,)}, ["b.las"]),
    ],
)
def test_neighbours_lie_beside_a_tile_and_overlap_nothing(labeller, tmp_path, others, expected):
    for name, place in {"a.las": (0,), **others}.items():
        write_box(tmp_path / name, *place)
    assert neighbours_of_a(tmp_path, labeller.config)[0] == expected


def test_boxes_are_in_metres_and_need_no_header(labeller, tmp_path, monkeypatch):
    write_box(tmp_path / "a.las", 0)
    with write_box(tmp_path / "b.las", 600).open("r+b") as file:
        file.seek(179)
        file.write(struct.pack("<6d", *[0] * 6))
    assert not neighbours_of_a(tmp_path, labeller.config)[0]
    found, known = neighbours_of_a(tmp_path, labeller.config, unit="ft")
    monkeypatch.delattr(tiling, "read_outline")
    assert found == ["b.las"] == neighbours_of_a(tmp_path, labeller.config, known, unit="ft")[0]


def test_clouds_in_degrees_have_no_neighbours(labeller, tmp_path):
    """Each is projected about its own meridian, where these two would seem to touch."""
    for name, east in (("a", 2.0), ("b", 3.001)):
        table = np.array([[east, 48, 0, 1, 2], [east + 0.001, 48.001, 10, 1, 2]])
        write_las(tmp_path / f"{name}.las", table, crs=4326, scale=[1e-7, 1e-7, 1e-3])
    assert not neighbours_of_a(tmp_path, labeller.config)[0]
