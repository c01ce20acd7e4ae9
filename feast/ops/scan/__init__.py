"""Mamba's selective scan over packed sequences."""

from torch import Tensor

from feast.ops import reference
from feast.ops.backend import Requested
from feast.ops.checks import backend_for, check_offsets, check_shapes


def selective_scan(
    u: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    delta_bias: Tensor,
    offsets: Tensor,
    *,
    reverse: bool = False,
    backend: Requested | None = None,
) -> Tensor:
    """y[i] = C[i] . s[i] + D u[i], where s[i] = exp(step[i] A) s[i-1] + step[i] B[i] u[i].

    step = softplus(delta + delta_bias). u, delta and y are [L, E]; A is [E, S]; B and C are [L, S]; D and
    delta_bias are [E]. `offsets`, int64 [sequences + 1] on the CPU, delimits the sequences: each starts from
    a zero state, at its last row if `reverse`.
    """
    if backend == "auto" and u.is_cuda:  # the extensions have no such operator
        backend = "triton"
    backend = backend_for(backend, u)
    check_shapes(
        backend,
        u=(u, "L E"),
        delta=(delta, "L E"),
        A=(A, "E S"),
        B=(B, "L S"),
        C=(C, "L S"),
        D=(D, "E"),
        delta_bias=(delta_bias, "E"),
    )
    check_offsets(offsets, len(u))
    if backend == "numba":
        from feast.ops.scan import on_numba

        return on_numba.selective_scan(u, delta, A, B, C, D, delta_bias, offsets, reverse)
    if backend == "extensions":
        raise ValueError("back end 'extensions' has only bidirectional_scan. Use 'triton' for selective_scan")
    scan = reference.selective_scan
    if backend == "triton" and len(u):
        from feast.ops.scan import on_triton

        scan = on_triton.selective_scan
    if reverse:
        u, delta, B, C = (rows.flip(0) for rows in (u, delta, B, C))
        return scan(u, delta, A, B, C, D, delta_bias, len(u) - offsets.flip(0)).flip(0)
    return scan(u, delta, A, B, C, D, delta_bias, offsets)
