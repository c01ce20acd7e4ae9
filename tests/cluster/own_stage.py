"""A user's stage, as a module in the working folder."""

MODULE = """
from preprocess.cache.entry import ArraySpec, NewEntry
from preprocess.stages.base import Stage
from preprocess.stages.ingest import INGEST


def compute(frame, settings):
    print("a stage may print")
    return NewEntry({"height": 1 * frame.load(INGEST).xyz[:, 2]})  # in metres


STAGE = Stage(name="heights", reads=(INGEST,), arrays={"height": ArraySpec(("point",), "z")}, compute=compute)
"""
STAGES = [{"name": "my_stage:STAGE"}]


def write_stage(folder, *replacement):
    (folder / "my_stage.py").write_text(MODULE.replace(*replacement) if replacement else MODULE)
