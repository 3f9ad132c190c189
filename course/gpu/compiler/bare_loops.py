"""Gives a short inner loop a second copy, for when nothing in the launch is watched.

In the copy the thread's state says BARE, so LLVM drops every test for events and marks. A thread
can change over between any two rounds, as one does when the counters have sampled enough of it.
"""

import copy
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler.emitter import BARE, Emitter

_MOST_SITES = 40  # A longer loop gains less, and would be slow to compile twice.
_PLAIN = {layout.LOAD, layout.STORE, layout.SILENT, layout.BRANCH, layout.WORK}


def suits(kinds: list[int]) -> bool:
    """`kinds` are those of the sites in the loop's body."""
    return len(kinds) <= _MOST_SITES and set(kinds) <= _PLAIN


def _rewired(item: Any, twin: Any) -> Any:
    if isinstance(item, (list, tuple)):
        return type(item)(_rewired(each, twin) for each in item)
    return twin(item) if isinstance(item, (ir.Instruction, ir.Block)) else item


def add_copy(emitter: Emitter, header: ir.Block, body: list[ir.Block], gates: list[Any]) -> None:
    """`gates` are the blocks that jump to the header. No value of the body is used outside it."""
    builder = emitter.builder
    twins: dict[int, Any] = {id(block): builder.append_basic_block() for block in body}

    def passage(bare: ir.Value, target: ir.Block) -> ir.Block:
        with builder.goto_block(block := builder.append_basic_block()):
            builder.store(bare, emitter.own(BARE))
            builder.branch(target)
        return block

    def twin(value: Any) -> Any:
        if isinstance(value, ir.Block) and id(value) not in twins:
            twins[id(value)] = passage(cgutils.false_bit, value)
        return twins.get(id(value), value)

    for block in body:
        for instruction in block.instructions:
            new = twins[id(instruction)] = copy.copy(instruction)
            new._set_name("")
            new._clear_string_cache()
            vars(new).pop("_StringReferenceCaching__cached_refstr", None)
            twin(block).instructions.append(new)
        twin(block).terminator = new
    for block in body:
        for new in twin(block).instructions:
            vars(new).update({name: _rewired(item, twin) for name, item in vars(new).items()})
    way_in = passage(cgutils.true_bit, twin(header))
    for gate in gates:
        builder.position_at_end(gate)
        builder.remove(gate.terminator)
        builder.cbranch(cgutils.is_not_null(builder, emitter.get("bare")), way_in, header)
