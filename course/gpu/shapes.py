"""A launch's shape, and whether a card accepts it."""

import math
import numbers
from dataclasses import dataclass
from typing import Any

from course.gpu import layout
from course.gpu.cards import Card
from course.gpu.compiler.program import Program
from course.gpu.errors import DriverFault, LaunchTypeFault, LaunchValueFault, here

Dim = tuple[int, int, int]


@dataclass(frozen=True)
class Shape:
    grid: Dim
    block: Dim
    dynamic_shared: int = 0

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def block_threads(self) -> int:
        return math.prod(self.block)


def as_dim(given: Any, name: str) -> Dim:
    if type(given) is int:
        return given, 1, 1
    axes = list(given) if isinstance(given, (tuple, list)) else [given]
    if not all(type(axis) is int or isinstance(axis, numbers.Integral) for axis in axes):
        advice = "`/` and np.ceil give floats. Round up with (n + threads - 1) // threads."
        advice *= any(isinstance(axis, numbers.Real) for axis in axes)
        raise LaunchTypeFault(
            "invalid-launch", here(f"The {name} must be made of integers, not {given!r}", advice)
        )
    if len(axes) > 3:
        raise LaunchValueFault(
            "invalid-launch", here(f"The {name} has 1, 2 or 3 axes, not {len(axes)}")
        )
    x, y, z = (*map(int, axes), 1, 1, 1)[:3]
    return x, y, z


def _problem(card: Card, shape: Shape, program: Program) -> str:
    if shape.block_threads > card.threads_per_block:
        return (
            f"a block has {shape.block_threads:,} threads, "
            f"and the limit is {card.threads_per_block:,}"
        )
    for name, sizes, limits in (
        ("block", shape.block, card.max_block),
        ("grid", shape.grid, card.max_grid),
    ):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if size > limit:
                return f"the {name} is {size:,} long in {axis}, and the limit is {limit:,}"
    shared = program.shared_bytes + shape.dynamic_shared
    room = card.shared_per_block
    if card.compute_capability >= (9, 0) and not shape.dynamic_shared:
        room = card.shared_per_sm - card.shared_reserved_per_block  # measured, for static arrays
    if shape.dynamic_shared < 0 or shared > room:
        return f"a block asks for {shared:,} bytes of shared memory, and the limit is {room:,}"
    if program.declared_constant_bytes > card.constant_bytes:
        return (
            f"its global and constant arrays take {program.declared_constant_bytes:,} bytes, "
            f"and the limit is {card.constant_bytes:,}. Pass a larger one as an argument."
        )
    return ""


def resident_blocks(card: Card, shape: Shape, program: Program) -> int:
    return card.resident_blocks(shape.block_threads, program.shared_bytes + shape.dynamic_shared)


def require_valid(card: Card, shape: Shape, program: Program) -> None:
    start = f"Invalid launch of {program.name} on the {card.title}"
    for name, sizes in (("grid", shape.grid), ("block", shape.block)):
        if min(sizes) < 1:
            headline = f"{start}: each axis of the {name} must be at least 1, and it is {sizes}"
            raise LaunchValueFault("invalid-launch", here(headline))
    if problem := _problem(card, shape, program):
        raise DriverFault("invalid-launch", here(f"{start} (CUDA_ERROR_INVALID_VALUE): {problem}"))
    if layout.GRID_WAIT not in program.kinds:
        return
    if not card.cooperative:
        headline = f"{start} (CUDA_ERROR_NOT_SUPPORTED): this card has no grid-wide sync"
        raise DriverFault(
            "invalid-launch", here(headline, "That came with compute capability 6.0.")
        )
    if shape.blocks > (limit := resident_blocks(card, shape, program)):
        headline = (
            f"{start} (CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE): the grid of {shape.blocks:,} "
            f"blocks exceeds the limit of {limit:,}"
        )
        advice = "A kernel that calls grid.sync() needs all its blocks on the card at once."
        raise LaunchValueFault("invalid-launch", here(headline, advice))
