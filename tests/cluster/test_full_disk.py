"""A disk that really fills: a small tmpfs that only this test sees."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.cluster.caches import shard_bytes
from tests.cluster.namespaces import namespaces
from tests.tiny import plan_of, settings, street, write_frame
from tests.workflow.commands import configure, run

SNAKEMAKE = [Path(sys.executable).with_name("snakemake"), "--cores", "2", "ingest"]


def test_a_full_disk_says_so_keeps_what_was_there_and_the_same_command_finishes(folder):
    for sequence in ("01", "08"):  # two shards that will not fit, written side by side
        write_frame(folder / "raw", f"{sequence}/000001", *street(1, count=40_000))
    run(folder, "feast-mamba", "init", ".")
    configure(folder, settings(folder))
    calm = plan_of(settings(folder, cache={"root": str(folder / "calm")}))
    for task in calm.tasks("ingest"):
        task.run()
    first = calm.stage_paths("ingest")[0]
    (folder / "cache").mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=4m tmpfs "$0" && exec "$@"', folder / "cache"]

    with namespaces(["--mount"], *mount) as (inside, process):
        disk = Path(f"/proc/{process}/root{folder}/cache")
        assert shutil.disk_usage(disk).total == 4 << 20
        shutil.copytree(first, disk / "ingest" / first.name)
        before = shard_bytes(disk)

        def refuses(room):
            (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            full = subprocess.run([*inside, *SNAKEMAKE], cwd=folder, capture_output=True, text=True)
            said = full.stdout + full.stderr
            assert full.returncode != 0 and "Traceback" not in said
            assert "the disk or your quota is full" in said and "Make room" in said
            assert shard_bytes(disk) == before and not list(disk.rglob("*.partial"))
            (disk / "ballast").unlink()

        refuses(room=0)  # for the list of raw files
        refuses(room=200_000)  # for a shard
        shutil.rmtree(disk / "claims")
        refuses(room=0)  # for the run's claim

        subprocess.run([*inside, *SNAKEMAKE], cwd=folder, check=True)
        assert shard_bytes(disk) == shard_bytes(folder / "calm")

    (log,) = folder.glob("logs/ingest-*.log")
    assert "is full" not in log.read_text() and "is full" in log.with_suffix(".log.all").read_text()
