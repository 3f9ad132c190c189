"""Proves, from a launch's indices alone, that each byte of an array has one thread or one block.

The proof covers the accesses that are in bounds. Any other leaves the compiled code for Python.
"""

import enum
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from course.gpu import layout
from course.gpu.compiler.lockstep.forms import Form, Unknown, between, multiple, tells
from course.gpu.compiler.lockstep.frames import size_of
from course.gpu.compiler.lockstep.hooks import Hooks
from course.gpu.compiler.lockstep.listing import Function
from course.gpu.compiler.lockstep.values import Values


class Owner(enum.IntEnum):
    ANYONE, BLOCK, THREAD = range(3)


class _Reach(NamedTuple):
    """The bytes of one access. Each of `axes` is an index, its bound and its stride."""

    start: Form
    axes: list[tuple[Form, ...]]


def _coordinates(reaches: Sequence[_Reach]) -> Iterator[list[Form]]:
    """Each is a number for each access, and two that touch one byte have the same number."""
    if any(step.terms for reach in reaches for _, _, step in reach.axes):
        return
    if all(index.low >= 0 for reach in reaches for index, _, _ in reach.axes):
        yield [sum((i * step.low for i, _, step in r.axes), r.start) for r in reaches]
    # An index may range beyond its bound for threads that an `if` keeps away. The bound says more.
    digits: dict[tuple[int, int], Unknown] = {}
    addresses, indices = [], defaultdict(list)
    for reach in reaches:
        address = reach.start
        for index, bound, step in reach.axes:
            digit = digits.setdefault((bound.high, step.low), Unknown(max(bound.high - 1, 0)))
            if digit in address.terms:
                return
            address += multiple(digit, step.low)
            indices[digit].append(index)
        addresses.append(address)
    yield addresses
    for digit, found in indices.items():
        if tells(addresses, digit) and all(index.low >= 0 for index in found):
            yield found


def _owner(values: Values, reaches: Sequence[_Reach]) -> Owner:
    open_ = [each for each in values.blocks + values.threads if each.most]
    coordinates = list(_coordinates(reaches))
    for dividend, *parts in values.divisions.values():
        unknowns = [unknown for part in parts for unknown in part.terms]
        if all(any(tells(each, unknown) for each in coordinates) for unknown in unknowns):
            coordinates.append([dividend])
    for coordinate in coordinates:
        open_ = [each for each in open_ if not tells(coordinate, each)]
    if any(each in values.blocks for each in open_):
        return Owner.ANYONE
    return Owner.BLOCK if open_ else Owner.THREAD


def owners(
    function: Function, hooks: Hooks, values: Values, allocations: Sequence[int]
) -> dict[int, Owner]:
    """For each allocation that the kernel stores to. `allocations` has each argument region's."""
    regions = hooks.program.regions
    found: dict[int, list[_Reach]] = {
        allocation: [] for at, allocation in enumerate(allocations) if regions[at].stored
    }
    for call in (each for block in function.blocks.values() for each in block):
        if not (access := hooks.access(call)):
            continue
        if not (region := hooks.region(access)):
            return dict.fromkeys(found, Owner.ANYONE)
        if region.space == layout.GLOBAL and allocations[access.region.number] in found:
            size = size_of(hooks.actions[call.detail].result)
            start = values.of(access.offset) + between(0, size - 1)
            axes = [tuple(map(values.of, axis)) for axis in access.axes]
            found[allocations[access.region.number]].append(_Reach(start, axes))
    return {at: _owner(values, each) if each else Owner.THREAD for at, each in found.items()}
