"""From the cache to models and results."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path

# Python and Snakemake put a script's folder first on the import path, and many users keep a preprocess.py
# there. Ours is therefore taken from beside this package, so that theirs never runs in its place.
if "preprocess" not in sys.modules:
    _spec = PathFinder.find_spec("preprocess", [str(Path(__file__).parents[1])])
    assert _spec and _spec.loader
    sys.modules["preprocess"] = module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["preprocess"])
