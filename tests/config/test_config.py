from pathlib import Path

import pytest

from feast.config.load import resolve_configs
from feast.config.presets import preset_names
from feast.config.reference import reference_page
from feast.config.validation import read_yaml
from preprocess.errors import InputError


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"voxelise": {"size": 1}}, r"voxelise is not a setting\. Did you mean voxelize\?"),
        ({"train": {"epoch": 3}}, r"train\.epoch is not a setting\. Did you mean train\.epochs\?"),
        ({"train": {"learning_rate": 3}}, r"Did you mean train\.lr\?"),
        ({"lr": 3}, r"Did you mean train\.lr\?"),
        ({"train.lr": 3}, r"must be nested"),
        ({"train": {"lr": -1}}, r"train\.lr is -1: .*greater than 0"),
        ({"train": {"epochs": True}}, r"train: epochs is True"),
        ({"train": 3}, r"train is 3\. It is a section"),
        ({"voxelize": {"size": float("nan")}}, r"voxelize\.size is nan"),
        ({"model": {"size": "smal"}}, r"model\.size is 'smal'.*Did you mean small\?"),
        ({"model": {"orders": ["hilbrt"]}}, r"model\.orders is 'hilbrt'.*Did you mean hilbert\?"),
        ({"preset": "semantickiti-feast"}, r"Did you mean semantickitti-feast\?"),
        ({"range_images": {"up": -30}}, r"range_images: up must be greater than down"),
        ({"voxelize": {"levels": 7}}, r"model\.widths needs 7"),
        ({"loss": {"class_weights": [1, 2]}}, r"2 weights for 10 classes"),
        ({"model": {"prompts": False}}, r"model: prompts is not a setting of feast"),
        ({"preset": "modelnet40-pcm", "model": {"promts": False}}, r"Did you mean prompts\?"),
        ({"preset": "s3dis-pcm", "dataset": {"fold": 2, "splits": {"val": [5]}}}, r"set only one"),
        ({"dataset": {"fold": 2}}, r"demo has no folds"),
        ({"augment": {"mix3d": 0.7, "lasermix": 0.7}}, r"add up to 1 or less"),
        ({"augment": {"kerb": 0.5}}, r"kerb needs kerb_classes and ground_classes"),
        ({"augment": {"paste": 2, "paste_kinds": [[1]]}}, r"paste needs paste_kinds and ground_classes"),
        ({"augment": {"paste_kinds": [[1], [2, 10]]}}, r"paste_kinds must lie between 0 and 9"),
        ({"serialize": {"orders": ["z"]}}, r"serialize\.orders lacks nearest"),
    ],
)
def test_a_mistake_is_named_with_the_near_key(written, message):
    with pytest.raises(InputError, match=message):
        resolve_configs({"preset": "demo", **written})


def test_presets_do_not_leak_into_each_other():
    names = [name for name in preset_names() if name != "folder-auto"]  # which has no model without data
    together = resolve_configs({"preset": names, "train": {"lr": 0.5}})
    assert together == [resolve_configs({"preset": name, "train": {"lr": 0.5}})[0] for name in names]
    kitti = together[names.index("semantickitti-feast")]
    assert (kitti.voxelize.size, kitti.model.pretrained, kitti.train.lr) == (0.05, True, 0.5)


def test_a_list_of_seeds_makes_a_run_for_each():
    assert [
        config.train.seed for config in resolve_configs({"preset": "demo", "train": {"seed": [3, 4]}})
    ] == [3, 4]


def test_text_from_the_command_line_and_empty_sections_read_as_typed_values():
    text = {"model": {"image_stride": "8", "camera": "false", "widths": "null"}, "train": None}
    typed = {"model": {"image_stride": 8, "camera": False}}
    assert resolve_configs({"preset": "demo", **text}) == resolve_configs({"preset": "demo", **typed})


def test_the_reference_page_is_current():
    page = Path(__file__).parents[2] / "docs/configuration.md"
    assert page.read_text(encoding="utf-8") == reference_page() + "\n"


def test_a_number_that_yaml_would_read_as_octal_is_refused(tmp_path):
    (path := tmp_path / "config.yaml").write_text("val: [07, 08, '0010', 10]")
    assert read_yaml(path) == {"val": [7, "08", "0010", 10]}
    path.write_text("val: [0010]")
    with pytest.raises(InputError, match="0010 would be read as an octal number"):
        read_yaml(path)
