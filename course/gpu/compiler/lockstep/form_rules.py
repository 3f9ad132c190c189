"""What LLVM's integer operations make of forms. None stands for anything, and true is -1."""

from typing import Any, NamedTuple

from course.gpu.compiler.lockstep.forms import Form, between

OPPOSITES = {"lt": "ge", "ge": "lt", "gt": "le", "le": "gt", "eq": "ne", "ne": "eq"}


def compared(predicate: str, left: Form, right: Form) -> Form | None:
    if predicate[0] == "u" and min(left.low, right.low) < 0:
        return None
    gap, relation = left - right, predicate[-2:]
    always = {
        "lt": gap.high < 0,
        "le": gap.high <= 0,
        "gt": gap.low > 0,
        "ge": gap.low >= 0,
        "eq": gap == Form(0),
        "ne": gap.high < 0 or gap.low > 0,
    }
    return Form(-1) if always[relation] else Form(0) if always[OPPOSITES[relation]] else None


class Division(NamedTuple):
    by: int
    gives_remainder: bool


def as_division(name: str, *operands: Form) -> Division | None:
    """What the operation comes to if its first operand is not negative."""
    if len(operands) != 2 or operands[1].terms or (number := operands[1].constant) <= 0:
        return None
    if name in ("lshr", "ashr") and number < 64:
        return Division(1 << number, False)
    if name == "and" and number & number + 1 == 0:
        return Division(number + 1, True)
    return (
        Division(number, name[1:] == "rem")
        if name[1:] in ("div", "rem") and name[0] in "su"
        else None
    )


def _product(a: Form, b: Form) -> Form:
    if not (a.terms and b.terms):
        return a * b.constant if a.terms else b * a.constant
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return between(min(corners), max(corners))


def _and(a: Form, b: Form) -> Form | None:
    value, mask = (a, b) if a.terms else (b, a)
    if mask.terms:
        return None
    if not value.terms:
        return Form(value.constant & mask.constant)
    # Of a mask that is one run of ones: drop the bits above it, then those below.
    unit = mask.constant & -mask.constant
    beyond = mask.constant + unit
    if unit and beyond >= 0 and beyond & beyond - 1 == 0:
        return (value.divided(beyond)[1] if beyond else value).divided(unit)[0] * unit
    return between(0, mask.constant) if mask.constant >= 0 else None


def _in_low_bits(a: Form, b: Form) -> Form | None:
    """`or` and `xor` leave the bits above the smaller operand as they are."""
    small, large = sorted((a, b), key=lambda form: form.high)
    if small.low < 0:
        return None
    unit = 1 << small.high.bit_length()
    return large.divided(unit)[0] * unit + between(0, unit - 1)


def _xor(a: Form, b: Form) -> Form | None:
    """LLVM writes a subtraction from all ones this way."""
    is_ones = not b.terms and b.low & b.low + 1 == 0
    return b - a if is_ones and (b.low < 0 or 0 <= a.low <= a.high <= b.low) else _in_low_bits(a, b)


def _extreme(choose: Any, signed: bool) -> Any:
    def rule(a: Form, b: Form) -> Form | None:
        if not signed and min(a.low, b.low) < 0:
            return None
        gap = a - b
        if gap.low >= 0 or gap.high <= 0:
            return a if (gap.low >= 0) == (choose is max) else b
        return between(choose(a.low, b.low), choose(a.high, b.high))

    return rule


RULES: dict[str, Any] = {
    **dict.fromkeys(["sext", "trunc", "freeze", "inttoptr"], lambda a: a),
    "add": Form.__add__,
    "sub": Form.__sub__,
    "mul": _product,
    "and": _and,
    "or": _in_low_bits,
    "xor": _xor,
    "shl": lambda a, b: None if b.terms or not 0 <= b.low < 64 else a * (1 << b.low),
    "smin": _extreme(min, signed=True),
    "smax": _extreme(max, signed=True),
    "umin": _extreme(min, signed=False),
    "umax": _extreme(max, signed=False),
}
