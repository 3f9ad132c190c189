"""Integers as sums of multiples of unknowns, and what the equality of two such sums implies."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(eq=False)
class Unknown:
    """Any whole number from 0 to `most`."""

    most: int


@dataclass(frozen=True)
class Form:
    constant: int
    terms: dict[Unknown, int] = field(default_factory=dict)  # each with its factor

    def __add__(self, other: "Form") -> "Form":
        terms = dict(self.terms)
        for unknown, factor in other.terms.items():
            terms[unknown] = terms.get(unknown, 0) + factor
        return Form(self.constant + other.constant, {u: f for u, f in terms.items() if f})

    def __mul__(self, by: int) -> "Form":
        return Form(self.constant * by, {u: f * by for u, f in self.terms.items() if by})

    def __sub__(self, other: "Form") -> "Form":
        return self + other * -1

    @property
    def low(self) -> int:
        return self.constant + sum(f * u.most for u, f in self.terms.items() if f < 0)

    @property
    def high(self) -> int:
        return self.constant + sum(f * u.most for u, f in self.terms.items() if f > 0)

    def divided(self, by: int) -> tuple["Form", "Form"]:
        """The quotient, rounded down, and the remainder."""
        whole = Form(0, {u: f // by for u, f in self.terms.items() if f % by == 0})
        rest = self - whole * by
        carry = between(rest.low // by, rest.high // by)
        return whole + carry, between(0, by - 1) if carry.terms else rest - carry * by


def multiple(unknown: Unknown, factor: int = 1) -> Form:
    return Form(0, {unknown: factor} if unknown.most and factor else {})


def between(low: int, high: int) -> Form:
    return Form(low) + multiple(Unknown(high - low))


def either(forms: Iterable[Form]) -> Form:
    """Keeps the terms that all have."""
    first, *others = forms
    shared = {u: f for u, f in first.terms.items() if all(o.terms.get(u) == f for o in others)}
    rests = [each - Form(0, shared) for each in (first, *others)]
    return Form(0, shared) + between(min(r.low for r in rests), max(r.high for r in rests))


def tells(forms: Sequence[Form], unknown: Unknown) -> bool:
    """Whether any two of these sums, or one taken twice, are equal only if `unknown` is.

    That is so if it stands like a digit: the smaller terms cannot add up to one of its steps, and
    the larger ones move in steps beyond its whole range.
    """
    factor = forms[0].terms.get(unknown, 0)
    if not factor or any(form.terms.get(unknown) != factor for form in forms):
        return False
    step, larger, smaller = abs(factor), 0, []
    for form in forms:
        rest = form - Form(forms[0].constant, {unknown: factor})
        large = {u: f for u, f in rest.terms.items() if abs(f) >= step}
        shift = rest.constant if abs(rest.constant) >= step else 0
        larger = math.gcd(larger, shift, *large.values())
        smaller.append(rest - Form(shift, large))
    spread = max(form.high for form in smaller) - min(form.low for form in smaller)
    return spread < step and (not larger or step * unknown.most + spread < larger)
