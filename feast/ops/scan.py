"""Mamba's selective scan over packed sequences."""

from torch import Tensor

from feast.ops import library
from feast.ops.backend import Requested, backend_for, requested_backend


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
    if (backend or requested_backend()) == "auto" and u.is_cuda:  # the extensions have no such operator
        backend = "triton"
    if (backend := backend_for(backend, u)) == "extensions":
        raise ValueError("back end 'extensions' has only bidirectional_scan. Use 'triton' for selective_scan")
    if reverse:
        u, delta, B, C, offsets = (rows.flip(0) for rows in (u, delta, B, C, len(u) - offsets))
    y = library.selective_scan(u, delta, A, B, C, D, delta_bias, offsets, backend=backend)
    return y.flip(0) if reverse else y
