"""exp, log, sin and cos of a float32, as plain arithmetic that a whole group can do at once.

Each sums its series in float64 to about 36 bits, so nearly every result is correctly rounded.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from course.gpu.compiler.native import I64

F64 = ir.DoubleType()
_ROUNDER = 1.5 * 2**52  # Adding this rounds to a whole number, which then stands in the low bits.
_LARGEST_ANGLE = 2.0**40


def _series(builder: Any, x: Any, factors: list[float]) -> Any:
    total = F64(factors[-1])
    for factor in factors[-2::-1]:
        total = builder.fused(total, x, F64(factor))
    return total


def _rounded(builder: Any, x: Any) -> tuple[Any, Any]:
    """The nearest whole number: as a float, and in the low bits of an integer."""
    shifted = builder.fadd(x, F64(_ROUNDER))
    return builder.fsub(shifted, F64(_ROUNDER)), builder.bitcast(shifted, I64)


def _exp(builder: Any, x: Any) -> Any:
    for order, limit in (("<", x.type(-200)), (">", x.type(200))):
        x = builder.select(builder.fcmp_ordered(order, x, limit), limit, x)
    wide = builder.fpext(x, F64)
    doublings, bits = _rounded(builder, builder.fmul(wide, F64(1 / math.log(2))))
    rest = builder.fused(doublings, F64(-math.log(2)), wide)
    scale = builder.bitcast(builder.shl(builder.add(bits, I64(1023)), I64(52)), F64)
    power = _series(builder, rest, [1 / math.factorial(n) for n in range(10)])
    return builder.fptrunc(builder.fmul(power, scale), x.type)


def _log(builder: Any, x: Any) -> Any:
    bits = builder.bitcast(builder.fpext(x, F64), I64)
    lowest = I64(int(np.float64(math.sqrt(0.5)).view(np.int64)))
    doublings = builder.ashr(builder.sub(bits, lowest), I64(52))
    near_one = builder.bitcast(builder.sub(bits, builder.shl(doublings, I64(52))), F64)
    ratio = builder.fdiv(builder.fsub(near_one, F64(1)), builder.fadd(near_one, F64(1)))
    series = _series(builder, builder.fmul(ratio, ratio), [2 / n for n in range(1, 15, 2)])
    total = builder.fused(
        builder.sitofp(doublings, F64), F64(math.log(2)), builder.fmul(series, ratio)
    )
    result = builder.fptrunc(total, x.type)
    for order, edge, value in (("==", 0, -math.inf), ("==", math.inf, math.inf)):
        result = builder.select(builder.fcmp_ordered(order, x, x.type(edge)), x.type(value), result)
    return builder.select(builder.fcmp_unordered("<", x, x.type(0)), x.type(math.nan), result)


def _wave(builder: Any, x: Any, name: str) -> Any:
    wide, phase = builder.fpext(x, F64), F64(0.5 * (name == "cos"))
    with builder.meeting() as done:
        size = builder.intrinsic("llvm.fabs.f64", F64, wide)
        with builder.if_then(builder.fcmp_ordered(">", size, F64(_LARGEST_ANGLE)), likely=False):
            done.arrive(builder.intrinsic(f"llvm.{name}.f64", F64, wide))
        half_turns, bits = _rounded(builder, builder.fused(wide, F64(1 / math.pi), phase))
        turned, rest = builder.fneg(builder.fsub(half_turns, phase)), wide
        for part in (math.pi, 1.2246467991473532e-16):  # The second is what math.pi lacks.
            rest = builder.fused(turned, F64(part), rest)
        factors = [(-1) ** n / math.factorial(2 * n + 1) for n in range(8)]
        sine = builder.fmul(_series(builder, builder.fmul(rest, rest), factors), rest)
        signed = builder.xor(builder.bitcast(sine, I64), builder.shl(bits, I64(63)))
        done.arrive(builder.bitcast(signed, F64))
    return builder.fptrunc(done.value, x.type)


FUNCTIONS: dict[Any, Any] = {
    math.exp: _exp,
    math.log: _log,
    math.sin: lambda builder, x: _wave(builder, x, "sin"),
    math.cos: lambda builder, x: _wave(builder, x, "cos"),
}
