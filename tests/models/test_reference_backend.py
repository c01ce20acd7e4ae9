"""`ops.backend: reference` is PyTorch alone."""

import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

from feast.training.losses import objective
from tests.ops.comparison import using
from tests.tiny import build, new_model, sample, settings

MODELS = {"feast": {"pooling": "max"}, "pcm-tiny": {"size": "small", "dela": True, "points": 256}}


@pytest.mark.parametrize("name", MODELS)
def test_a_training_step_calls_no_numba_kernel(folder, name, monkeypatch):
    written = settings(folder, preset=f"semantickitti-{name}", model=MODELS[name], loss={"lovasz": 1})
    plan = build(written if name == "feast" else written | {"model": MODELS[name]})
    model, batch = new_model(plan), sample(plan, "00/000000", np.random.default_rng(0))

    def step(backend):
        with using(backend):
            objective(model(batch), batch.classes, plan.config)["loss"].backward()

    def refuse(*_):
        raise AssertionError("a Numba kernel ran")

    step("numba")  # so that every kernel's module is loaded
    for module in [
        module for name, module in sys.modules.items() if name.startswith(("feast.", "preprocess."))
    ]:
        for attribute, value in list(vars(module).items()):
            if isinstance(value, Dispatcher):
                monkeypatch.setattr(module, attribute, refuse)
    step("reference")
    with pytest.raises(AssertionError, match="a Numba kernel ran"):
        step("numba")
