"""An arcsinh that uses SIMD.

arcsinh takes most of the time of preparation, and NumPy's version is not vectorised on processors without AVX-512.
"""

import numpy as np

from cytodist.numeric.arrays import Floats
from cytodist.numeric.jit import fused_kernel

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@fused_kernel
def arcsinh(values: Floats, cofactor: float, out: Floats) -> None:
    """Write arcsinh(values / cofactor) into `out`, a separate flat array, to within a few units in the last place.

    arcsinh(x) is log(1 + t), where t = x + x^2 / (1 + sqrt(1 + x^2)). Write 1 + t as 2^k m, with m near 1. Then log(m)
    is 2 artanh((m - 1) / (m + 1)), which is computed from its series.
    """
    scale = 1 / cofactor
    for i in range(len(values)):
        x = abs(values[i]) * scale
        held = x if x < 1e150 else 1e150
        t = x + x * (held / (1 + np.sqrt(1 + held * held)))
        bits = np.float64(1 + t).view(np.int64)
        k = (bits - _ROOT_HALF_BITS) >> 52
        rest = t if k == 0 else np.int64(bits - (k << 52)).view(np.float64) - 1
        s = rest / (2 + rest)
        z = s * s
        tail = 1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z * (1 / 19))))
        series = 1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * tail)))
        out[i] = np.copysign(np.int32(k) * np.log(2.0) + 2 * (s + s * z * series), values[i])
