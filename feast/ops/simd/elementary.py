"""Elementary functions of vectors, good to a few units in float32's last place. NaN stays NaN."""

import math

from feast.ops.simd.vector import Vector, inlined, low_bits_as_exponent, where_less

LOG2_E = math.log2(math.e)
_LOWEST_POWER = -60.0  # as good as zero, yet products stay clear of denormals, which are slow
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves round(x) plus the exponent's bias in the lowest bits


@inlined
def exp2(x: Vector) -> Vector:
    x = where_less(x, _LOWEST_POWER, _LOWEST_POWER, x)
    x = where_less(128.0, x, 128.0, x)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    # A least-squares fit on [-0.5, 0.5] that is exact at 0, where slow decays would compound an error.
    high = 0.0555080911 + f * (0.00966642037 + f * 0.00132228556)
    power = 1.0 + f * (0.693146995 + f * (0.240223469 + f * high))
    return power * low_bits_as_exponent(rounded)


@inlined
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp2(x * -LOG2_E))


@inlined
def softplus(x: Vector) -> Vector:
    """max(x, 0) + log(1 + e) with e = exp(-|x|), the logarithm by its series in z = e / (2 + e)."""
    positive = where_less(x, 0.0, 0.0, x)
    e = exp2(where_less(x, 0.0, x, 0.0 - x) * LOG2_E)
    z = e / (2.0 + e)
    q = z * z
    return positive + z * (2.0 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11))))))
