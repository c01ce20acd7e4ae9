import pytest

from feast.cli.gc import collect_garbage, unused_entries
from feast.cli.inspect import cache_summary
from feast.pipeline.claims import record_claim
from feast.pipeline.steps import plan_steps
from tests.tiny import built, plan_of, settings, street, write_frame


@pytest.fixture
def two_configs(folder, monkeypatch):
    """An earlier config, claimed from another working folder, and the present one."""
    earlier, present = built(folder, neighbors={"k": 3}), built(folder)
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir(folder / "elsewhere")
    record_claim(earlier, plan_steps(earlier))
    monkeypatch.chdir(folder)
    return earlier, present


def test_gc_lists_first_and_then_removes_only_what_nothing_uses(folder, two_configs):
    earlier, present = two_configs
    (folder / "cache/neighbors/notes.json").write_text("mine")
    collect_garbage([present], delete=False)
    assert unused_entries([present]) == sorted(earlier.stage_paths("neighbors"))
    collect_garbage([present], delete=True)
    assert sorted((folder / "cache/neighbors").iterdir()) == [
        *present.stage_paths("neighbors"),
        folder / "cache/neighbors/notes.json",
    ]
    assert cache_summary(present)["complete"]


def test_gc_spares_what_a_run_uses(two_configs):
    earlier, present = two_configs
    earlier.run_folder.mkdir(parents=True)
    assert unused_entries([present]) == []


def test_gc_spares_a_running_workflow_and_its_drafts(folder, two_configs):
    draft, lock = folder / "cache/ingest/.shard.partial", folder / "elsewhere/.snakemake/locks/0.output.lock"
    draft.mkdir()
    lock.parent.mkdir(parents=True)
    lock.touch()
    assert unused_entries([two_configs[1]]) == []
    lock.unlink()
    assert draft in unused_entries([two_configs[1]])


def test_inspect_says_why_a_stage_would_run(folder):
    def reasons(**overrides):
        stages = cache_summary(plan_of(settings(folder, **overrides)))["stages"]
        return {
            name: stage["would_run_because"] for name, stage in stages.items() if stage["would_run_because"]
        }

    assert reasons()["ingest"] == ["not built yet"]
    built(folder)
    assert reasons() == {}
    assert reasons(range_images={"width": 32}) == {
        "range_images": ["range_images.width: 64 -> 32"],
        "correspondences": ["range_images changed"],
    }
    write_frame(folder / "raw", "01/000000", *street(9))
    assert "raw files of shard 01-000000" in reasons()["ingest"][0]


def test_gc_spares_a_project_that_moved_until_told_that_it_is_deleted(folder, two_configs, monkeypatch):
    earlier, present = two_configs
    (folder / "elsewhere").rename(folder / "moved")
    assert unused_entries([present]) == []
    assert unused_entries([present], [folder / "elsewhere"]) == sorted(earlier.stage_paths("neighbors"))
    monkeypatch.chdir(folder / "moved")  # it knows that it has no such run
    assert unused_entries([present]) == sorted(earlier.stage_paths("neighbors"))
