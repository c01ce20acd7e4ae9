"""A GPU back end's comparison with the reference, on cases small enough to run before its first use."""

from itertools import product

import torch

from feast.ops.cases import Case, conv_case, output_and_gradients, scan_case, scattered_voxels, spread_case
from feast.ops.library import Backend

# Of each tensor's norm. The first leaves room for TF32 products.
TOLERANCES = {torch.float32: 5e-3, torch.bfloat16: 5e-2}


def model_cases(device: torch.device) -> dict[str, Case]:
    return {
        # A width that 16 divides, as the models' are, so that the very kernels they use are checked.
        "bidirectional_scan with 16 states": scan_case([1, 0, 2101, 67, 67], 80, 16, 3, device),
        "bidirectional_scan with 8 states": scan_case([257, 3], 80, 8, 5, device),
        "submanifold_conv": conv_case(scattered_voxels(), 32, 48, device),
        "group_spread": spread_case(device),
    }


def dtypes_of(device: torch.device) -> list[torch.dtype]:
    """A card before Ampere computes in float32, and must not be refused for kernels that it never runs."""
    lacks_bfloat16 = device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False)
    return [torch.float32] if lacks_bfloat16 else list(TOLERANCES)


def check_backend(backend: Backend, device: torch.device) -> None:
    """Raise unless the back end's outputs and gradients are the reference's."""
    for (name, case), dtype in product(model_cases(device).items(), dtypes_of(device)):
        compare(name, case, backend, dtype, TOLERANCES[dtype])


def compare(name: str, case: Case, backend: Backend, dtype: torch.dtype, tolerance: float) -> None:
    """Compare the back end, under autocast unless `dtype` is float32, with the float32 reference."""
    operator, (rows, *parameters) = case
    rows = rows.to(dtype)
    actual = output_and_gradients(operator, backend, [rows, *parameters])
    expected = output_and_gradients(operator, "reference", [rows.float(), *parameters])
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        error, norm = float((got - wanted).norm()), float(wanted.norm())
        if not error <= tolerance * norm + 1e-6:
            what = f"gradient {index}" if index else "the output"
            raise ArithmeticError(f"{what} of {name} in {dtype} is off by {error:.2g} in {norm:.2g}")
