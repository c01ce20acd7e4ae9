import pytest

from feast.config.load import resolve_configs
from preprocess.errors import InputError


def test_a_sweep_makes_every_combination_and_names_each():
    sweep = {"train.lr": [0.001, "0.003"], "model": {"orders": [["z"], ["z", "hilbert"]]}}
    configs = resolve_configs({"preset": "demo", "name": "try", "sweep": sweep, "train": {"seed": [4, 5]}})
    assert len({(one.train.lr, one.model.orders, one.train.seed) for one in configs}) == 8
    assert configs[-1].name == "try-lr=0.003-orders=z_hilbert-seed=5" and configs[-1].train.epochs == 6


def test_a_sweep_over_models_leaves_the_presets_model_behind():
    feast, pcm = resolve_configs({"preset": "demo", "sweep": {"model.name": ["feast", "pcm-tiny"]}})
    assert (feast.model.size, pcm.model.size, pcm.voxelize.size) == ("small", "base", 0.2)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"sweep": {"train.lr": 0.1}}, r"sweep\.train\.lr is 0\.1\. Give each key a list"),
        ({"sweep": ["train.lr"]}, "Give each key a list"),
        ({"sweep": {"train.lr": []}}, "is an empty list"),
        ({"sweep": {"train.learning_rate": [1]}}, r"Did you mean train\.lr"),
        ({"sweep": {"train.lr": [1] * 40, "train.epochs": [1] * 40}}, "make 1,600 runs"),
        ({"name": "../elsewhere"}, "name is '../elsewhere'"),
        ({"name": "latest"}, "choose another name"),
    ],
)
def test_a_mistake_is_named(written, message):
    with pytest.raises(InputError, match=message):
        resolve_configs({"preset": "demo"} | written)


@pytest.fixture
def presets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "presets").mkdir()
    return tmp_path / "presets"


def test_the_users_presets_extend_ours_and_each_other(presets):
    (presets / "long.yaml").write_text("extends: demo\r\ntrain: {epochs: 60}\r\n")
    (presets / "long-muon.yaml").write_text("extends: [long]\ntrain: {optimiser: muon}\n")
    (config,) = resolve_configs({"preset": "long-muon"})
    assert (config.train.epochs, config.train.optimiser, config.train.lr) == (60, "muon", 0.008)


@pytest.mark.parametrize(
    ("name", "parent", "message"),
    [("mine", "mine", "in turn"), ("mine", "dmeo", "Did you mean demo"), ("demo", "demo", "Rename it")],
)
def test_a_preset_that_cannot_be_resolved_is_refused(presets, name, parent, message):
    (presets / f"{name}.yaml").write_text(f"extends: [{parent}]\n")
    with pytest.raises(InputError, match=message):
        resolve_configs({"preset": name})
