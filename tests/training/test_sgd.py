import torch
from torch import nn

from feast.config.training import TrainSettings
from feast.training.optimiser import make_optimiser


def test_steps_follow_nesterovs_formula_even_for_a_layer_that_starts_late():
    layers = nn.ModuleList([nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)])
    early, late = (nn.init.zeros_(layer.weight) for layer in layers)
    optimiser = make_optimiser(layers, lambda name: "body", TrainSettings(optimiser="sgd", weight_decay=0))
    optimiser.param_groups[0]["lr"] = 1
    for taught, found_inf in ([early], 0.0), ([early, late], 1.0), ([early, late], 0.0):
        for weight in taught:
            weight.grad = torch.ones(1, 1)
        optimiser.found_inf = torch.tensor(found_inf)
        optimiser.step()
        optimiser.zero_grad()
    torch.testing.assert_close(torch.cat([early, late]), torch.tensor([[-1.9 - 2.71], [-1.9]]))
