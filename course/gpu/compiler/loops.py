"""Finds out what a loop waits for, and emits what happens each time it goes round.

A loop *listens* if it holds an atomic, fence, barrier or sleep; only then can it see what other
threads store. (A GPU may keep a plain read in a register for the whole loop.) A listening loop
whose exit depends on memory *polls*, and lets other threads run each time round. A loop whose
variables and memory are the same as last time round will go on for ever unless another thread acts.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.core.analysis import compute_live_map, compute_use_defs

from course.gpu import layout
from course.gpu.compiler.aliases import Flows
from course.gpu.compiler.emitter import Emitter
from course.gpu.compiler.native import I64
from course.gpu.compiler.types import OperationType

_OBSERVING = {layout.LOAD, layout.ATOMIC, layout.EXCHANGE, layout.WARP_WAIT, layout.BARRIER}
_LISTENING = (_OBSERVING - {layout.LOAD}) | {
    layout.FENCE,
    layout.BLOCK_FENCE,
    layout.GRID_WAIT,
    layout.SLEEP,
}


@dataclass(frozen=True)
class Habits:
    listens: bool
    watches_memory: bool
    # The variables that decide what the next round does; None if an iterator is among them.
    steering: list[str] | None

    @property
    def polls(self) -> bool:
        return self.listens and self.watches_memory


def reads(statement: Any) -> set[str]:
    names = [variable.name for variable in statement.list_vars()]
    if isinstance(statement, ir.Assign):
        names.remove(statement.target.name)
    return set(names)


def study(lower: Any, cfg: Any, loop: Any, kinds: dict[int, list[int]]) -> Habits:
    """`kinds` gives the kinds of the sites that each statement made, by the statement's id."""
    blocks = lower.func_ir.blocks
    statements = [statement for label in loop.body for statement in blocks[label].body]
    definitions = defaultdict(list)
    for statement in statements:
        if isinstance(statement, ir.Assign):
            definitions[statement.target.name].append(statement)
    branches = {
        label: blocks[label].terminator.cond.name
        for label in loop.body
        if isinstance(blocks[label].terminator, ir.Branch)
    }

    flows = Flows()
    for name, made_by in definitions.items():
        flows.flow(set().union(*map(reads, made_by)), name)
        if len(made_by) > 1:  # Which one counts depends on the path taken.
            flows.flow(branches.values(), name)

    exits = [
        label for label in branches if any(to not in loop.body for to, _ in cfg.successors(label))
    ]
    deciding = {
        branches[above] for label in exits for above in cfg.dominators()[label] if above in branches
    }
    watched = [s for name in flows.behind(*deciding) for s in definitions.get(name, [])]

    effects = [s for s in statements if kinds[id(s)] or not isinstance(s, ir.Assign)]
    steering = flows.behind(*set().union(*map(reads, effects)))
    use_defs = compute_use_defs(blocks)
    live = compute_live_map(cfg, blocks, use_defs.usemap, use_defs.defmap)[loop.header]
    iterates = any(isinstance(lower.typeof(name), types.IteratorType) for name in steering & live)
    carried = [
        name
        for name in sorted(steering & live & definitions.keys())
        if not isinstance(lower.typeof(name), (types.Dummy, OperationType))
    ]
    return Habits(
        listens=any(_LISTENING.intersection(kinds[id(s)]) for s in statements),
        watches_memory=any(_OBSERVING.intersection(kinds[id(s)]) for s in watched),
        steering=None if iterates else carried,
    )


def as_words(builder: Any, value: llvm.Value) -> list[llvm.Value]:
    """The bits of any value, as 64-bit integers."""
    kind = value.type
    if isinstance(kind, llvm.Aggregate):
        parts = (builder.extract_value(value, index) for index in range(len(kind.elements)))
        return [word for part in parts for word in as_words(builder, part)]
    if isinstance(kind, llvm.PointerType):
        return [builder.ptrtoint(value, I64)]
    if not isinstance(kind, llvm.IntType):
        value = builder.bitcast(value, llvm.IntType(32 if kind == llvm.FloatType() else 64))
    return [builder.zext(value, I64)]


def _repeats(emitter: Emitter, values: list[llvm.Value], entered: llvm.Value) -> llvm.Value:
    """Whether the loop has been round before with these very values and this very memory."""
    builder = emitter.builder
    emitter.unit.counts_changes.initializer = cgutils.true_bit
    same = builder.load(entered)
    builder.store(cgutils.true_bit, entered)
    for value in (emitter.get("changes"), *values):
        for word in as_words(builder, value):
            previous = cgutils.alloca_once(builder, I64)
            word = builder.freeze(word)
            same = builder.and_(same, builder.icmp_signed("==", word, builder.load(previous)))
            builder.store(word, previous)
    return same


def emit_round(emitter: Emitter, habits: Habits, values: list[Any], entered: llvm.Value) -> None:
    site = emitter.mark(layout.LOOP)
    emitter.program.sites[site].payload = habits
    emitter.end_round(lambda: _emit_wait(emitter, habits, site, values, entered))


def _emit_wait(emitter: Emitter, habits: Habits, site: int, values: Any, entered: Any) -> None:
    builder, polls = emitter.builder, habits.polls
    emitter.program.lingers |= polls or habits.steering is not None
    if habits.steering is None:
        if polls:
            emitter.wait(layout.POLLING, site)
        return
    repeats = _repeats(emitter, values, entered)
    if polls:
        emitter.wait(builder.select(repeats, I64(layout.STALLED), I64(layout.POLLING)), site)
        return
    with cgutils.if_unlikely(builder, repeats):
        if habits.listens:
            emitter.wait(layout.STALLED, site)
        else:
            emitter.hand_back(layout.HUNG, site, {})
            emitter.leave()
