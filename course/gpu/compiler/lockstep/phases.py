"""Finds the accesses to shared memory that need no check for races."""

from collections import defaultdict
from collections.abc import Iterator

from course.gpu import layout
from course.gpu.compiler.lockstep.hooks import Hooks
from course.gpu.compiler.lockstep.listing import Function, Instruction, is_barrier


def _phase(function: Function, label: str, start: int) -> Iterator[Instruction]:
    """All that a thread can do from this place to its next barrier."""
    seen, stack = set(), [(label, start)]
    while stack:
        label, start = stack.pop()
        for each in function.blocks[label][start:]:
            if is_barrier(each):
                break
            yield each
            if each.opcode == "br":
                stack += [(target, 0) for target in each.detail if target not in seen]
                seen.update(each.detail)


def quiet_sites(function: Function, hooks: Hooks) -> list[int]:
    """Those whose array only loads, or only atomics, reach between the same two barriers."""
    starts = [(function.graph.entry_point(), 0)] + [
        (label, at + 1)
        for label, instructions in function.blocks.items()
        for at, each in enumerate(instructions)
        if is_barrier(each)
    ]
    quiet, loud = set[int](), set[int]()
    fences = hooks.program.kinds & {layout.FENCE, layout.BLOCK_FENCE}
    harmless = [{layout.LOAD}] + ([] if fences else [{layout.ATOMIC, layout.EXCHANGE}])
    for start in starts:
        sites, kinds = defaultdict(set), defaultdict(set)
        for access in filter(None, map(hooks.access, _phase(function, *start))):
            site, region = access.site.number, hooks.region(access)
            if site is None or region is None:
                return []
            if region.space == layout.SHARED:
                memory = "dynamic" if region.shape == (0,) else access.region.number
                sites[memory].add(site)
                kinds[memory].add(hooks.program.sites[site].kind)
        for memory, found in sites.items():
            (quiet if any(kinds[memory] <= each for each in harmless) else loud).update(found)
    return sorted(quiet - loud)
