import json
from pathlib import Path

import numpy as np
import pytest

from feast.check.audit import evenly_spaced
from feast.check.summary import data_summary
from feast.cli.check import check
from preprocess.errors import InputError
from preprocess.files import bytes_in
from tests.tiny import (
    P2,
    TR,
    built,
    calibration_text,
    plan_of,
    sequence_folder,
    settings,
    street,
    write_frame,
)


def test_a_sample_reaches_from_the_first_frame_to_the_last():
    assert evenly_spaced(range(101), 5) == [0, 25, 50, 75, 100] and evenly_spaced("ab", 5) == ["a", "b"]


def test_counts_worked_on_paper_without_a_cache(folder, capsys):
    # Ahead, behind, to the side, masked
    points = np.array([[9, 0, -1, 0.2], [-9, 0, -1, 0.4], [0, 9, -1, 200], [np.nan] * 4], np.float32)
    write_frame(folder / "raw", "08/000000", points, np.array([10, 40, 40, 0], np.uint32))
    plan = plan_of(settings(folder, dataset={"splits": {"val": ["08/000000"]}}))
    check(plan, folder / 'a "b"', as_json=True)
    summary = json.loads(capsys.readouterr().out)
    val = summary["splits"]["val"]
    assert {name: count for name, count in val["classes"].items() if count} == {"car": 1, "road": 2}
    assert (val["points"], val["points_masked"], val["unlabelled"]) == (4, 1, 1)
    assert "building" in val["classes_missing"] and summary["warnings"][0].startswith("train has no car,")
    assert summary["ranges"]["intensity"]["max"] == 200
    assert len(summary["pictures"]) == 3 and all(Path(file).exists() for file in summary["pictures"])
    assert not (folder / "cache" / "ingest").exists()

    alone = plan_of(settings(folder, dataset={"splits": {"train": ["08/000000"], "val": ["08/000000"]}}))
    check(alone, folder / "check", as_json=False)
    text = capsys.readouterr().out
    assert (
        "33.3% of the points lie in an image" in text and "1 of the held-out frames are in train too" in text
    )


def test_a_copy_of_a_training_scan_is_named(folder):
    assert not plan_of(settings(folder)).warnings
    write_frame(folder / "raw", "08/000001", *street(0))
    assert "in train too, such as 08/000001" in plan_of(settings(folder)).warnings[0]


def test_the_estimate_is_near_the_real_cache(folder):
    for number in range(20):
        write_frame(folder / "raw", f"00/{number:06}", *street(number, 4000))
        write_frame(folder / "raw", f"08/{number % 2:06}", *street(number, 4000))
    plan = built(folder, augment={"views": 2}, dataset={"splits": {"train": ["00"]}})
    summary = data_summary(plan, folder / "check")
    assert (summary["splits"]["train"]["frames"], len(summary["splits"]["train"]["frames_read"])) == (20, 16)
    for stage, cost in summary["estimate"]["stages"].items():
        assert cost["bytes"] == pytest.approx(sum(map(bytes_in, plan.stage_paths(stage))), rel=0.25)
    assert not any("calibration" in warning for warning in summary["warnings"])


def test_one_bad_calibration_is_named_and_drawn_and_a_bad_file_fails(folder, capsys):
    in_millimetres = TR * [1, 1, 1, 1000]
    (sequence_folder(folder / "raw", "01") / "calib.txt").write_text(
        calibration_text(P2=P2, Tr=in_millimetres)
    )
    points, ids = street(0)
    write_frame(folder / "raw", "00/000001", points, np.full_like(ids, 999))
    with pytest.raises(InputError, match=r"frame 00/000001: .*999"):
        check(plan_of(settings(folder)), folder / "check", as_json=False)
    assert "in 2 of the 6 frames read, such as 01/000000, a camera has under 1%" in capsys.readouterr().out
    assert (folder / "check" / "01-000000.png").exists()
