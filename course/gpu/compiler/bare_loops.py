"""Gives a short inner loop a second copy, for when nothing in the launch is watched.

In the copy the thread's state says BARE, so LLVM drops every test for events and marks, and
`hoisting` most of those for bounds. A thread can change over between any two rounds, as one does
when the counters have sampled enough of it.
"""

import copy
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler.emitter import BARE, Emitter
from course.gpu.compiler.hoisting import Hoisting

_MOST_SITES = 40  # A longer loop gains less, and would be slow to compile twice.
_PLAIN = {layout.LOAD, layout.STORE, layout.SILENT, layout.BRANCH, layout.WORK}


def suits(kinds: list[int]) -> bool:
    """`kinds` are those of the sites in the loop's body."""
    return len(kinds) <= _MOST_SITES and set(kinds) <= _PLAIN


def _rewired(item: Any, twin: Any) -> Any:
    if isinstance(item, (list, tuple)):
        return type(item)(_rewired(each, twin) for each in item)
    return twin(item) if isinstance(item, (ir.Instruction, ir.Block)) else item


def _copy_blocks(builder: Any, body: list[ir.Block], way_out: Any, known: Any) -> dict[int, Any]:
    """Gives the twin of each block and value, by its id. Those in `known` are taken from there."""
    twins: dict[int, Any] = {id(block): builder.append_basic_block() for block in body}

    def twin(value: Any) -> Any:
        if isinstance(value, ir.Block) and id(value) not in twins:
            twins[id(value)] = way_out(value)
        return twins.get(id(value), value)

    for block in body:
        for instruction in block.instructions:
            new = twins[id(instruction)] = copy.copy(instruction)
            new._set_name("")
            new._clear_string_cache()
            vars(new).pop("_StringReferenceCaching__cached_refstr", None)
            twin(block).instructions.append(new)
        twin(block).terminator = new
    twins |= known
    for block in body:
        for new in twin(block).instructions:
            vars(new).update({name: _rewired(item, twin) for name, item in vars(new).items()})
    return twins


def add_copy(
    emitter: Emitter, header: ir.Block, body: list[ir.Block], gates: list[Any], hoisting: Hoisting
) -> None:
    """`gates` jump to the header: from outside, and from the body. No value leaves the body."""
    builder, known = emitter.builder, {}
    choice, check, way_in, pause = (builder.append_basic_block() for _ in range(4))
    is_cut = hoisting.iterator is not None

    def way_out(target: ir.Block) -> ir.Block:
        with builder.goto_block(block := builder.append_basic_block()):
            builder.store(cgutils.false_bit, emitter.own(BARE))
            if is_cut:
                hoisting.end_stretch()
            builder.branch(target)
        return block

    def redirect(block: ir.Block) -> None:
        builder.position_at_end(block)
        builder.remove(block.terminator)

    builder.position_at_end(way_in)
    builder.store(cgutils.true_bit, emitter.own(BARE))
    if is_cut:  # A stretch is short enough for Interrupt to wait until its end.
        hoisting.begin_stretch()
        known = {id(index.test): cgutils.true_bit for index in hoisting.indices}
        known[id(emitter.full_test)] = cgutils.false_bit
    twins = _copy_blocks(builder, body, way_out, known)
    builder.branch(twins[id(header)])
    if is_cut:
        leave = way_out(pause)
        redirect(twins[id(gates[1])])
        builder.cbranch(hoisting.goes_on(), twins[id(header)], leave)
    builder.position_at_end(pause)
    emitter.drain_if_full()
    builder.branch(choice)
    builder.position_at_end(choice)
    builder.cbranch(cgutils.is_not_null(builder, emitter.get("bare")), check, header)
    builder.position_at_end(check)
    builder.cbranch(hoisting.is_safe() if is_cut else cgutils.true_bit, way_in, header)
    for gate in gates:
        redirect(gate)
        builder.branch(choice)
