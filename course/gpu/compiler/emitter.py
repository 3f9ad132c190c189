"""Emits the code by which a thread talks to the runtime: events, requests and waits."""

import functools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import callconv, cgutils
from numba.core.registry import cpu_target

from course.gpu import layout
from course.gpu.compiler import machine, marks
from course.gpu.compiler.aliases import Aliases
from course.gpu.compiler.builder import GpuBuilder
from course.gpu.compiler.costs import Cost
from course.gpu.compiler.native import I8, I32, I64, POINTER, emit_python_call
from course.gpu.compiler.program import Program, Region, Site
from course.gpu.compiler.steering import Steering
from course.gpu.compiler.types import refuse
from course.gpu.errors import Line

# A thread's own state. Each function gets its address as Numba's `excinfo` argument, hence the
# first field; once all are inlined, LLVM keeps the others in registers.
STATE = ir.LiteralStructType([POINTER, I64, I64, I64, cgutils.bool_t])
EXCEPTION, LAUNCH_ADDRESS, DEPTH, STEPS, BARE = range(5)  # For BARE, see `bare_loops`.


class _Token(ir.Type):
    def _to_string(self) -> str:
        return "token"


TOKEN = _Token()


def field_pointer(builder: Any, address: ir.Value, dtype: np.dtype, name: str) -> ir.Value:
    return word_pointer(builder, address, (dtype.names or ()).index(name))


def word_pointer(builder: Any, address: ir.Value, index: int) -> ir.Value:
    return builder.gep(builder.inttoptr(address, I64.as_pointer()), [I64(index)])


@dataclass(frozen=True)
class Action:
    """Something that a thread does to memory, as a function of an emitter and plain values.

    An access takes the site; the base, offset, region and wildness of a view; `axes` each of
    indices, bounds and strides; and last its operands.
    """

    key: Any  # equal for actions that emit the same code
    kind: int
    result: ir.Type | None
    whole: Callable[..., Any]  # for any values
    quick: Callable[..., Any] | None = None  # branches to its first argument, if it can do the job
    axes: int = 0

    def inline(self, emitter: "Emitter", *values: ir.Value) -> Any:
        with emitter.builder.meeting() as meeting:
            if self.quick:
                self.quick(meeting.arrive, emitter, *values)
            meeting.arrive(emitter.call_apart(self, values))
        return meeting.value


@dataclass
class Unit:
    """One kernel and everything that it calls, on their way into one LLVM module."""

    program: Program
    module: ir.Module
    debug: bool
    aliases: Aliases = field(default_factory=Aliases)
    steering: Steering = field(default_factory=Steering)
    libraries: list[Any] = field(default_factory=list)
    declared: dict[Any, int] = field(default_factory=dict)
    in_constant_bank: list[Any] = field(default_factory=list)
    copies_loops: bool = True

    def add_region(self, region: Region) -> int:
        if len(self.program.regions) == layout.MAX_REGIONS:
            refuse(f"a kernel can reach at most {layout.MAX_REGIONS:,} arrays on the virtual GPU")
        self.program.regions.append(region)
        return len(self.program.regions) - 1

    def emitter(self, builder: GpuBuilder, state: ir.Value) -> "Emitter":
        return Emitter(self, builder, state)

    def begin(self, name: str, *parameters: ir.Type) -> "Emitter":
        """Start a function of the launch's address and `parameters`, with a thread state in it."""
        function = ir.Function(self.module, ir.FunctionType(I32, [I64, *parameters]), name)
        function.linkage = "internal"
        builder = GpuBuilder(function.append_basic_block())
        state = builder.alloca(STATE)
        builder.store(function.args[0], cgutils.gep_inbounds(builder, state, 0, LAUNCH_ADDRESS))
        emitter = self.emitter(builder, state)
        builder.store(I64(0), emitter.own(DEPTH))
        builder.store(cgutils.false_bit, emitter.own(BARE))
        emitter.load_steps()
        return emitter

    @functools.cached_property
    def counts_changes(self) -> ir.GlobalVariable:
        """Whether stores must count what they change. A loop lowered later may turn it on."""
        flag = ir.GlobalVariable(self.module, cgutils.bool_t, "counts_changes")
        flag.linkage, flag.global_constant, flag.initializer = "internal", True, cgutils.false_bit
        return flag

    @functools.cached_property
    def context(self) -> Any:
        context = cpu_target.target_context
        model = callconv.create_error_model("python" if self.debug else "numpy", context)
        return context.subtarget(enable_nrt=False, error_model=model)

    # The next three let a Unit stand for the code library that Numba's lowering expects.
    def create_ir_module(self, name: str) -> ir.Module:
        return self.module

    def add_linking_library(self, library: Any) -> None:
        self.libraries.append(library)

    @property
    def codegen(self) -> Any:
        return cpu_target.target_context.codegen()


class Emitter:
    """Belongs to one function being lowered, and knows the statement that it has reached."""

    manner: Any = ()  # whatever else decides the code that an access becomes

    def __init__(self, unit: Unit, builder: GpuBuilder, state: ir.Value) -> None:
        self.unit, self.program, self.builder = unit, unit.program, builder
        self.context = unit.context
        builder.emitter = self
        self.state = builder.bitcast(state, STATE.as_pointer())
        self.launch = builder.load(self.own(LAUNCH_ADDRESS))
        self.line, self.function = Line("", 0), self.program.name
        self.position: tuple[int, ...] = ()
        self.array_name = self.target_name = ""
        self.subject: Any = None  # the variable that the statement accesses memory through
        self.target: Any = None  # the variable that it assigns
        self.statement: Any = None
        self.sources: list[Any] = []  # the variables that it reads
        self.placing: list[Any] = []  # those that can decide where its accesses go
        self.bounds_tests: dict[int, list[ir.Value]] = defaultdict(list)  # by the statement's id
        self.cost = Cost()
        self.lowering: Any = None

    def own(self, index: int) -> ir.Value:
        return cgutils.gep_inbounds(self.builder, self.state, 0, index)

    def get(self, name: str) -> ir.Value:
        return self.builder.load(field_pointer(self.builder, self.launch, layout.LAUNCH, name))

    def set(self, name: str, value: ir.Value | int) -> None:
        pointer = field_pointer(self.builder, self.launch, layout.LAUNCH, name)
        self.builder.store(I64(value) if isinstance(value, int) else value, pointer)

    def index(self, of: str, axis: str) -> ir.Value:
        """An axis of "thread_index" or "block_index"."""
        return self.builder.load(field_pointer(self.builder, self.get(of), layout.INDEX, axis))

    def thread_field(self, name: str) -> ir.Value:
        return field_pointer(self.builder, self.get("thread"), layout.THREAD, name)

    def site(self, kind: int, name: str = "", size: int = 0, payload: Any = None) -> int:
        """Add a site for the current statement. It takes over the cost run up since the last."""
        sites = self.program.sites
        if len(sites) == layout.MAX_SITES:
            refuse(f"the kernel has more than {layout.MAX_SITES:,} accesses and branches in all")
        site = Site(kind, self.line, self.function, (*self.position, len(sites)), name, size)
        site.payload, site.unrolled = payload, self.cost.unrolled
        self.cost.charge(site)
        sites.append(site)
        return len(sites) - 1

    def flagged(self, event: ir.Value, flag: ir.Value) -> ir.Value:
        builder = self.builder
        return builder.or_(event, builder.shl(builder.zext(flag, I64), I64(layout.FLAG_SHIFT)))

    def region_field(self, region: ir.Value, name: str) -> ir.Value:
        builder = self.builder
        table = builder.add(self.launch, I64(layout.LAUNCH.itemsize))
        row = builder.add(table, builder.mul(region, I64(layout.REGION.itemsize)))
        return builder.load(field_pointer(builder, row, layout.REGION, name))

    def _unless_bare(self, value: ir.Value) -> ir.Value:
        return self.builder.select(self.builder.load(self.own(BARE)), value.type(0), value)

    def detail(self) -> ir.Value:
        return self._unless_bare(self.get("detail"))

    def wants(self, detail: int) -> ir.Value:
        return self.builder.icmp_unsigned(">=", self.detail(), I64(detail))

    def watch(self, region: ir.Value, bits: int) -> ir.Value:
        """Whether the region has any of these bits. All are heard if every step is wanted."""
        builder = self.builder
        found = builder.and_(self.region_field(region, "watch"), I64(bits))
        if bits & layout.HEARD:
            found = builder.or_(found, self.detail())
        return cgutils.is_not_null(builder, self._unless_bare(found))

    def settled(self, index: ir.Value) -> ir.Value:
        """Some one value, even if LLVM takes it to be undefined, so that its check stays."""
        return self.builder.freeze(index)

    def address(self, base: ir.Value, offset: ir.Value) -> ir.Value:
        return self.builder.add(base, offset)

    def count_steps(self, count: ir.Value | None = None) -> None:
        steps = self.own(STEPS)
        self.builder.store(self.builder.add(self.builder.load(steps), count or I64(1)), steps)

    def append(self, *words: ir.Value) -> None:
        cursor = self.get("cursor")
        for index, word in enumerate(words):
            self.builder.store(word, word_pointer(self.builder, cursor, index))
        self.set("cursor", self.builder.add(cursor, I64(8 * len(words))))

    def record(self, event: ir.Value, flag: ir.Value | None = None) -> None:
        self.append(event if flag is None else self.flagged(event, flag))

    def mark(self, kind: int, name: str = "", flag: ir.Value | None = None) -> int:
        """Add a site that is not an access. It leaves an event if that much detail is wanted."""
        builder, site = self.builder, self.site(kind, name)
        least = layout.SAMPLED
        if kind < layout.BRANCH:
            self.count_steps()
            least = layout.HEARD_ONLY if kind <= layout.BLOCK_FENCE else layout.EVERY_STEP
        with cgutils.if_unlikely(builder, self.wants(least)):
            self.record(I64(site << layout.SITE_SHIFT), flag)
        return site

    def declare(self, number: int, base: ir.Value) -> None:
        """A local array begins its life, with nothing written."""
        region = self.program.regions[number]
        self.mark(layout.DECLARE, region.name)
        marks.erase(self, I64(number), self.builder.add(base, I64(region.start)), region.size)

    def perform(self, action: Action, values: list[ir.Value]) -> Any:
        return action.inline(self, *values)

    def end_round(self, emit_wait: Any) -> None:
        """What a loop does between rounds. `emit_wait` lets other threads run, if need be."""
        self.drain_if_full()
        emit_wait()

    def finish(self) -> None:
        self.save_steps()
        self.set("reason", layout.EXITED)

    def save_steps(self) -> None:
        self.set("steps", self.builder.load(self.own(STEPS)))

    def load_steps(self) -> None:
        self.builder.store(self.get("steps"), self.own(STEPS))

    def call_apart(self, action: Action, values: Any) -> Any:
        """Do `action.whole` in a function of its own, which keeps the caller small."""
        builder, unit, key = self.builder, self.unit, (action.key, *self.manner)

        def define(module: ir.Module, name: str) -> ir.Function:
            home = type(unit)(unit.program, module, False)
            home.counts_changes.initializer = cgutils.true_bit
            apart = home.begin(name, *(value.type for value in values))
            apart.manner = self.manner
            function = apart.builder.function
            function.attributes.add("noinline")
            function.calling_convention = "preserve_mostcc"  # Callers keep their registers.
            outcome = action.whole(apart, *function.args[1:])
            if action.result:
                apart.builder.store(outcome, apart.spare(action.result))
            apart.builder.ret(I32(0))
            return function

        self.save_steps()
        function = machine.common_function(unit.module, key, define)
        code = builder.call(function, [self.launch, *values])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, code)):
            self.leave()
        return action.result and builder.load(self.spare(action.result))

    def spare(self, kind: ir.Type) -> ir.Value:
        """Points to a word that holds a value only for a moment."""
        word = field_pointer(self.builder, self.launch, layout.LAUNCH, "spare")
        return self.builder.bitcast(word, kind.as_pointer())

    def leave(self) -> None:
        """Unwind to the scheduler, by Numba's error return."""
        self.context.call_conv.return_exc(self.builder)

    def put_scratch(self, values: list[ir.Value]) -> None:
        scratch = self.get("scratch")
        for index, value in enumerate(values):
            self.builder.store(value, word_pointer(self.builder, scratch, index))

    def ask(self, request: int) -> None:
        """Let Python serve a request. The thread ends here if that raises."""
        self.set("request", request)
        self.save_steps()
        with cgutils.if_unlikely(self.builder, emit_python_call(self.builder, self.get("service"))):
            self.set("reason", layout.FAILED)
            self.leave()

    def is_full(self) -> ir.Value:
        """Whether Python is due: to read the events, or to deliver Interrupt."""
        builder = self.builder
        events = builder.icmp_signed(">=", self.get("cursor"), self.get("cursor_limit"))
        steps = builder.icmp_signed(">=", builder.load(self.own(STEPS)), self.get("step_limit"))
        return builder.or_(self._unless_bare(events), steps)

    def drain_if_full(self) -> None:
        self.full_test = self.is_full()
        with cgutils.if_unlikely(self.builder, self.full_test):
            self.ask(layout.DRAIN)

    def hand_back(self, reason: Any, site: int, operands: dict[str, ir.Value]) -> None:
        for name, value in {"site": I64(site), **operands}.items():
            self.builder.store(value, self.thread_field(name))
        self.set("reason", reason)
        self.save_steps()

    def wait(self, reason: Any, site: int, **operands: ir.Value) -> None:
        """Pause the thread until the scheduler resumes it."""
        self.program.suspends = True
        self.hand_back(reason, site, operands)
        none = ir.values.FormattedConstant(TOKEN, "none")
        outcome = self.builder.intrinsic("llvm.coro.suspend", I8, none, cgutils.false_bit)
        resumed, paused = (self.builder.append_basic_block(name) for name in ("resumed", "paused"))
        self.builder.switch(outcome, paused).add_case(I8(0), resumed)
        self.builder.position_at_end(paused)
        self.leave()
        self.builder.position_at_end(resumed)
        self.load_steps()
