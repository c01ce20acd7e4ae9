"""The two commands, as users call them."""

import re
import subprocess
import sys
from pathlib import Path

import yaml


def run(folder, program, *arguments, succeeds=True):
    done = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments], cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def snakemake(folder, *arguments, succeeds=True):
    done = run(folder, "snakemake", "--cores", "all", *arguments, succeeds=succeeds)
    return done.stdout + done.stderr


def jobs(output):
    return set(re.findall(r"^(?:local)?rule (\w+)_job:", output, re.MULTILINE))


def configure(folder, written):
    (folder / "config.yaml").write_text(yaml.safe_dump(written))
