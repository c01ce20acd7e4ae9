import pytest
import torch

from feast.training.muon import Muon, orthogonalised


def quintic_of_singular_values(matrix):
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (left * values @ right).float()


@pytest.mark.parametrize("shape", [(16, 16), (20, 300), (432, 16)])
@pytest.mark.parametrize("rank", [1, 5, 16])
def test_the_iteration_acts_on_the_singular_values_alone(shape, rank):
    torch.manual_seed(rank)
    matrices = torch.randn(3, shape[0], rank) @ torch.randn(3, rank, shape[1])
    expected = torch.stack([quintic_of_singular_values(matrix) for matrix in matrices])
    torch.testing.assert_close(orthogonalised(matrices), expected, atol=0.02, rtol=0)


def optimised():
    torch.manual_seed(0)
    taps, bias = torch.randn(27, 4, 8, requires_grad=True), torch.randn(8, requires_grad=True)
    groups = [{"params": [taps], "orthogonal": True}, {"params": [bias], "orthogonal": False}]
    return taps, bias, Muon(groups, lr=0.1, weight_decay=0.5, fused=True)


def test_steps_follow_the_formula_and_leave_the_rest_to_adamw():
    taps, bias, optimiser = optimised()
    twin = bias.detach().clone().requires_grad_()
    adamw = torch.optim.AdamW([twin], lr=0.1, weight_decay=0.5)
    expected, momentum, optimiser.found_inf = taps.detach().clone(), 0, torch.tensor(0.0)
    for _ in range(3):
        taps.grad, bias.grad = torch.randn_like(taps), torch.randn_like(bias)
        twin.grad, momentum = bias.grad.clone(), 0.95 * momentum + taps.grad
        direction = quintic_of_singular_values((taps.grad + 0.95 * momentum).view(108, 8)).view(27, 4, 8)
        expected = expected * 0.95 - 0.1 * 0.3 * 108**0.5 * direction
        optimiser.step()
        adamw.step()
    torch.testing.assert_close([taps, bias], [expected, twin], atol=1e-4, rtol=0)


@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_a_step_that_is_not_finite_changes_nothing(fault):
    taps, bias, optimiser = optimised()
    taps.grad, bias.grad, optimiser.found_inf = torch.randn_like(taps), torch.ones(8), torch.tensor(0.0)
    optimiser.step()
    kept = [taps, bias, optimiser.state[taps]["momentum"]]
    before = [tensor.detach().clone() for tensor in kept]
    taps.grad, bias.grad = torch.full_like(taps, fault), torch.ones(8)
    optimiser.found_inf = torch.tensor(1.0)
    optimiser.step()
    torch.testing.assert_close(kept, before, atol=0, rtol=0)
