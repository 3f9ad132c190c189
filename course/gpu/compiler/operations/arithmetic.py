"""Operators and built-ins that are typed as on a CPU, but give other values on a GPU."""

import operator
from collections.abc import Callable
from typing import Any

from numba.core import ir, types

from course.gpu.compiler.native import I64
from course.gpu.compiler.operations.elementary import FUNCTIONS


def _power(lower: Any, expr: ir.Expr, base: Any, exponent: Any) -> Any:
    """Numba's own raises ZeroDivisionError for 0.0 to a negative power."""
    builder, signature = lower.builder, lower.fndesc.calltypes[expr]
    negative = builder.icmp_signed("<", exponent, exponent.type(0))
    size = builder.select(negative, builder.neg(exponent), exponent)
    power = lower.context.get_function(operator.pow, signature)(builder, [base, size])
    return builder.select(negative, builder.fdiv(power.type(1), power), power)


def _to_integer(lower: Any, expr: ir.Expr, value: Any) -> Any:
    return lower.builder.fptosi(value, I64)


def _round(lower: Any, expr: ir.Expr, value: Any, *digits: Any) -> Any:
    builder, context = lower.builder, lower.context
    kind, *rest = lower.fndesc.calltypes[expr].args
    wide = context.cast(builder, value, kind, types.float64)
    if not digits:
        return builder.fptosi(builder.intrinsic("llvm.rint.f64", wide.type, wide), I64)
    rounded = context.get_function(round, types.float64(types.float64, *rest))
    return context.cast(builder, rounded(builder, [wide, *digits]), types.float64, kind)


def _own_form(lower: Any, expr: ir.Expr) -> tuple[Callable[..., Any], list[ir.Var]] | None:
    signature = lower.fndesc.calltypes.get(expr)
    if not (signature and signature.args and isinstance(signature.args[0], types.Float)):
        return None
    if expr.op == "call" and not (expr.kws or expr.vararg):
        key = getattr(lower.typeof(expr.func.name), "typing_key", None)
        if key in FUNCTIONS and signature.args == (types.float32,):
            return lambda lower, _, x: FUNCTIONS[key](lower.builder, x), expr.args
        emit = _to_integer if key is int else _round if key is round else None
        return emit and (emit, expr.args)
    if expr.op in ("binop", "inplace_binop") and expr.fn in (operator.pow, operator.ipow):
        unrolled = isinstance(expr.static_rhs, int) and expr.static_rhs >= 0
        if getattr(signature.args[1], "signed", False) and not unrolled:
            return _power, [expr.lhs, expr.rhs]
    return None


def lower_own_form(lower: Any, result: Any, expr: ir.Expr) -> Any:
    """The value of `expr`, or None if Numba's own lowering will do."""
    if not (found := _own_form(lower, expr)):
        return None
    (emit, variables), signature = found, lower.fndesc.calltypes[expr]
    values = [
        lower._cast_var(variable, kind)
        for variable, kind in zip(variables, signature.args, strict=False)
    ]
    value = emit(lower, expr, *values)
    return lower.context.cast(lower.builder, value, signature.return_type, result)
