"""The compiled part of a Fourier series."""

import numpy as np

from wadmm.checks import Array
from wadmm.runtime.compiling import compiled


@compiled("void(f4[:, ::1], f4[:, ::1], i8[:, ::1], i8, f4[:, ::1])", nogil=True, fastmath=True)
def multiply(cosines: Array, sines: Array, modes: Array, order: int, out: Array) -> None:
    """Every wave is a product of two harmonics, and each harmonic of the one before and the first."""
    count, half = cosines.shape[1], len(modes)
    for row in range(half):
        i, a, j, b = modes[row]
        real, imaginary = out[row], out[half + row]
        if b == 0 and a == 1:
            for k in range(count):
                real[k], imaginary[k] = cosines[i, k], sines[i, k]
            continue
        first, second = (row - 1, i * order) if b == 0 else (i * order + a - 1, j * order + abs(b) - 1)
        sign = np.float32(-1 if b < 0 else 1)
        p, q, r, s = out[first], out[half + first], out[second], out[half + second]
        for k in range(count):
            real[k] = p[k] * r[k] - sign * q[k] * s[k]
        for k in range(count):
            imaginary[k] = q[k] * r[k] + sign * p[k] * s[k]
    out[-1] = 1
