"""Cuts a `range` loop into *stretches* of rounds, and checks the indices of each stretch at once.

It takes the indices that are sums of the loop's variable, at most once, and of values that the loop
leaves alone. Those are in bounds in every round if they are in the first and in the last.
"""

import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.core.ir_utils import get_definition, guard

from course.gpu.compiler import access
from course.gpu.compiler.native import I64
from course.gpu.compiler.types import KernelArray

_STRETCH, _LONGEST_STEP = 1 << 15, 1 << 40  # Their product cannot overflow.
_MOST_TERMS = 8
_SIGNS = {operator.add: 1, operator.sub: -1}
_COUNTER = "the loop's variable"

Sum = list[tuple[int, Any]]  # signs, each with _COUNTER, a number or a variable


class _Index(NamedTuple):
    array: ir.Var
    axis: int
    terms: Sum
    test: llvm.Value  # that it is from 0 up to its bound


class Hoisting:
    def __init__(self, lower: Any, cfg: Any, loop: Any) -> None:
        self.lower, blocks = lower, lower.func_ir.blocks
        made = (each for label in loop.body for each in blocks[label].find_insts(ir.Assign))
        self._assigned = Counter(each.target.name for each in made)
        # Of the variables that a round assigns just once, and has assigned so far.
        self._sums: dict[str, Sum | None] = {}
        self._tuples: dict[str, list[Sum | None]] = {}
        self._pair = ""  # the variable that takes the iterator's next value
        self.indices: list[_Index] = []
        self.iterator: Any = next(
            filter(self._is_range, blocks[loop.header].find_exprs("iternext")), None
        )
        above = cfg.dominators()
        latches = (label for label, _ in cfg.predecessors(loop.header) if label in loop.body)
        in_every_round = loop.body.intersection(*(above[label] for label in latches))
        for label in sorted(in_every_round, key=lambda each: len(above[each])):
            for statement in blocks[label].body if self.iterator else ():
                self.indices += self._indices_of(statement)
                if isinstance(statement, ir.Assign) and self._assigned[statement.target.name] == 1:
                    self._follow(statement.target.name, statement.value)

    def _is_range(self, advance: ir.Expr) -> bool:
        """One that nothing else can advance."""
        start = guard(get_definition, self.lower.func_ir, advance.value)
        is_own = getattr(start, "op", "") == "getiter" and advance.value.name not in self._assigned
        return is_own and self.lower.typeof(start.value.name) == types.range_state64_type

    def _sum(self, variable: ir.Var) -> Sum | None:
        kind = types.unliteral(self.lower.typeof(variable.name))
        if variable.name not in self._assigned:
            return [(1, variable)] if kind in (types.int32, types.int64) else None
        return self._sums.get(variable.name) if kind == types.int64 else None

    def _follow(self, name: str, made: Any) -> None:
        operation = getattr(made, "op", "")
        if made is self.iterator:
            self._pair = name
        elif isinstance(made, ir.Var):
            self._sums[name] = self._sum(made)
        elif isinstance(made, ir.Const):
            self._sums[name] = [(1, made.value)]
        elif operation == "pair_first" and made.value.name == self._pair:
            self._sums[name] = [(1, _COUNTER)]
        elif operation == "build_tuple":
            self._tuples[name] = list(map(self._sum, made.items))
        elif operation == "binop" and made.fn in _SIGNS:
            left, right = self._sum(made.lhs), self._sum(made.rhs)
            signed = [(sign * _SIGNS[made.fn], term) for sign, term in right or []]
            if left and right and len(left + right) <= _MOST_TERMS:
                self._sums[name] = left + signed

    def _indices_of(self, statement: Any) -> Iterator[_Index]:
        if isinstance(statement, ir.SetItem):
            array, key = statement.target, statement.index
        elif isinstance(statement, ir.Assign) and getattr(statement.value, "op", "") == "getitem":
            array, key = statement.value.value, statement.value.index
        else:
            return
        kind, sums = self.lower.typeof(array.name), self._tuples.get(key.name, [self._sum(key)])
        if not isinstance(kind, KernelArray) or array.name in self._assigned:
            return
        tests = self.lower.emitter.bounds_tests[id(statement)]
        if all(sums) and len(sums) == len(tests) == kind.ndim:
            for axis, terms in enumerate(sums):
                if terms and sum(term is _COUNTER for _, term in terms) <= 1:
                    yield _Index(array, axis, terms, tests[axis])

    def _state(self) -> Any:
        lower, name = self.lower, self.iterator.value.name
        return lower.context.make_helper(lower.builder, lower.typeof(name), lower.loadvar(name))

    def _rounds(self, state: Any) -> llvm.Value:
        builder = self.lower.builder
        return builder.intrinsic("llvm.smin.i64", I64, builder.load(state.count), I64(_STRETCH))

    def begin_stretch(self) -> None:
        """Hide the later rounds from the loop's count."""
        builder, state = self.lower.builder, self._state()
        rounds = self._rounds(state)
        self._hidden = builder.sub(builder.load(state.count), rounds)
        builder.store(rounds, state.count)

    def goes_on(self) -> llvm.Value:
        builder = self.lower.builder
        return builder.icmp_signed(">", builder.load(self._state().count), I64(0))

    def end_stretch(self) -> None:
        builder, count = self.lower.builder, self._state().count
        builder.store(builder.add(builder.load(count), self._hidden), count)

    def is_safe(self) -> llvm.Value:
        """Whether a stretch that begins now has rounds, and all of `indices` pass their tests."""
        lower, builder, state = self.lower, self.lower.builder, self._state()
        first, later = builder.load(state.iter), builder.sub(self._rounds(state), I64(1))
        short = builder.add(state.step, I64(_LONGEST_STEP))
        below = [(later, I64(_STRETCH)), (short, I64(2 * _LONGEST_STEP))]
        for counter in (first, builder.add(first, builder.mul(later, state.step))):
            for array, axis, terms, _ in self.indices:
                view = access.unpack(
                    lower.emitter, lower.typeof(array.name), lower.loadvar(array.name)
                )
                index = I64(0)
                for sign, term in terms:
                    index = builder.add(index, builder.mul(I64(sign), self._value(term, counter)))
                below.append((index, view.shape[axis]))
        fine = cgutils.true_bit
        for value, limit in below:
            fine = builder.and_(fine, builder.icmp_unsigned("<", builder.freeze(value), limit))
        return fine

    def _value(self, term: Any, counter: llvm.Value) -> llvm.Value:
        if isinstance(term, ir.Var):
            return self.lower._cast_var(term, types.int64)
        return counter if term is _COUNTER else I64(term)
