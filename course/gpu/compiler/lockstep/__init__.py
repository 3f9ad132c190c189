"""Compiles a busy kernel a second time, to run up to 32 threads at once in vector registers.

`outline` lowers the kernel with its accesses and waits as opaque calls, and LLVM tidies that.
`listing` reads the result back, `variation` finds what differs from lane to lane, and `widen`
emits the vector form. A kernel that any of them cannot take goes on running thread by thread.
"""

import functools
import math
from typing import Any

from course.gpu import layout
from course.gpu.compiler import kernels, machine
from course.gpu.compiler.lockstep import listing, outline, ownership
from course.gpu.compiler.lockstep.hooks import Hooks
from course.gpu.compiler.lockstep.lanes import GroupUnit
from course.gpu.compiler.lockstep.listing import NotLockstep
from course.gpu.compiler.lockstep.phases import quiet_sites
from course.gpu.compiler.lockstep.values import Values
from course.gpu.compiler.lockstep.variation import Grouping, Variation
from course.gpu.compiler.lockstep.widen import Widener
from course.gpu.compiler.program import Code, Groups, Program

_FEWEST_THREADS = 8
_MOST_INSTRUCTIONS = 4000  # Beyond this, compiling would take longer than Interrupt may wait.


def _grouping(program: Program, block: tuple[int, int, int]) -> Grouping:
    """Threads of one row are best: their x counts up by one, and their y and z are the same."""
    if block[0] % 32 == 0 or block[1:] == (1, 1):
        return Grouping(block, 32, in_rows=True)
    if block[0] % 8 == 0 and layout.WARP_WAIT not in program.kinds:
        return Grouping(block, math.gcd(block[0], 16), in_rows=True)
    return Grouping(block, 32, in_rows=False)


def _compile(program: Program, block: tuple[int, int, int]) -> Groups:
    unit, scalar = outline.outline(program, block)
    function = listing.read(scalar.get_function("thread"))
    if sum(map(len, function.blocks.values())) > _MOST_INSTRUCTIONS:
        raise NotLockstep("it is too long")
    grouping, hooks = _grouping(program, block), Hooks(unit.hooks, program)
    variation = Variation(function, hooks, grouping)
    program.site_table["quiet"][quiet_sites(function, hooks)] = True
    wide = GroupUnit(outline.twin(program), machine.new_module(), program.debug)
    wide.program.regions = program.regions
    widener = Widener(wide, variation)
    widener.emit()
    module = machine.assemble(wide.module)
    outline.lend_globals(scalar, module)
    engine = machine.load(module)

    @functools.lru_cache(maxsize=16)
    def owners(grid: Any, words: Any, allocations: Any) -> Any:
        return ownership.owners(function, hooks, Values(function, grid, block, words), allocations)

    code = Code(engine, engine.get_function_address("group"), widener.frame.size)
    return Groups(code, grouping.width, owners)


def compile_for(program: Program, block: tuple[int, int, int]) -> Groups | None:
    if block not in program.lockstep and math.prod(block) >= _FEWEST_THREADS:
        try:
            with kernels.compiler_settings():
                program.lockstep[block] = _compile(program, block)
        except NotLockstep:
            program.lockstep[block] = None
    return program.lockstep.get(block)
