"""Lowers a kernel to scalar code in which all that concerns the runtime is a call to a *hook*."""

import math
from dataclasses import dataclass, field
from typing import Any

from llvmlite import binding, ir
from numba.core import cgutils

from course.gpu import layout
from course.gpu.compiler import machine
from course.gpu.compiler.builder import GpuBuilder
from course.gpu.compiler.emitter import Action, Emitter, Unit
from course.gpu.compiler.entry import emit_thread
from course.gpu.compiler.lockstep.listing import NotLockstep
from course.gpu.compiler.native import I64
from course.gpu.compiler.program import Program

VOID = ir.VoidType()
_EXCHANGES = {
    layout.SHUFFLE: "wait.shuffle",
    layout.BALLOT: "wait.ballot",
    layout.SYNC: "wait.sync",
}


@dataclass
class OutlineUnit(Unit):
    block: tuple[int, int, int] = (1, 1, 1)
    hooks: dict[str, Action] = field(default_factory=dict)
    copies_loops: bool = False

    def emitter(self, builder: GpuBuilder, state: ir.Value) -> Emitter:
        return _Outliner(self, builder, state)


class _Outliner(Emitter):
    unit: OutlineUnit

    def _hook(self, name: str, result: ir.Type, *args: ir.Value, pure: bool = False) -> ir.Value:
        call = self.builder.intrinsic(name, result, *args)
        effects = ["readnone", "willreturn"] if pure else ["inaccessiblememonly", "nomerge"]
        # LLVM must not copy a wait into two paths, which lanes could then take separately.
        effects += ["convergent"] * name.startswith("wait")
        set.update(call.callee.attributes, ["nounwind", *effects])
        return call

    def _below(self, limit: int, value: ir.Value) -> ir.Value:
        value.set_metadata("range", self.builder.module.add_metadata([I64(0), I64(limit)]))
        return value

    def get(self, name: str) -> ir.Value:
        if name.startswith("block_dim_"):
            return I64(self.unit.block["xyz".index(name[-1])])
        value = super().get(name)
        return self._below(1 << 31, value) if name.startswith("grid_dim_") else value

    def index(self, of: str, axis: str) -> ir.Value:
        if of != "thread_index":
            return self._below(1 << 31, super().index(of, axis))
        block = self.unit.block
        size = math.prod(block) if axis == "linear" else block["xyz".index(axis)]
        return (
            I64(0) if size == 1 else self._below(size, self._hook(f"thread.{axis}", I64, pure=True))
        )

    def settled(self, index: ir.Value) -> ir.Value:
        return index  # The vector form does that. Here it would hide how indices are made.

    def perform(self, action: Action, values: list[ir.Value]) -> Any:
        hooks = self.unit.hooks
        alike = (name for name, other in hooks.items() if other.key == action.key)
        name = next(alike, f"access.{len(hooks)}")
        hooks.setdefault(name, action)
        return self._hook(name, action.result or VOID, *values)

    def count_steps(self, count: ir.Value | None = None) -> None:
        pass

    def declare(self, region: int, base: ir.Value) -> None:
        self.mark(layout.DECLARE)
        self._hook("declare", VOID, I64(region), base)

    def mark(self, kind: int, name: str = "", flag: ir.Value | None = None) -> int:
        site = self.site(kind, name)
        if kind < layout.BRANCH:
            self._hook("mark", VOID, I64(kind), I64(site))
        return site

    def drain_if_full(self) -> None:
        self._hook("round", VOID)

    def end_round(self, emit_wait: Any) -> None:
        if self.program.sites[-1].payload.polls:
            raise NotLockstep("it polls")
        self.drain_if_full()

    def wait(self, reason: Any, site: int, **operands: ir.Value) -> None:
        if reason != layout.AT_WARP:
            vote = operands.get("value", I64(0))
            self._outcome = {"result": self._hook("wait", I64, I64(reason), I64(site), vote)}
            return
        if not (name := _EXCHANGES.get(operands["operation"].constant)):
            raise NotLockstep("its lanes match, or ask which are active")
        mask, rest = operands["mask"], (operands.get(each, I64(site)) for each in ("value", "lane"))
        self._outcome = {"result": self._hook(name, I64, mask, *rest)}
        self._outcome["mask"] = self._hook("wait.ballot", I64, mask, I64(1), I64(0))

    def thread_field(self, name: str) -> ir.Value:
        return cgutils.alloca_once_value(self.builder, self._outcome[name])

    def ask(self, request: int) -> None:
        raise NotLockstep("it prints")

    def finish(self) -> None:
        pass


def _tidy(module: Any) -> None:
    """Optimise, then give each loop one way round and a phi for each value that leaves it."""
    for function in module.functions:
        if not function.is_declaration and function.name != "thread":
            function.linkage = "internal"
            if b"noinline" not in b" ".join(function.attributes):
                function.add_function_attribute("alwaysinline")
    # Not tuned to this processor, so that it does not decide which kernels run in groups.
    target = binding.Target.from_triple(module.triple).create_target_machine()
    machine.optimise(module, target)
    passes = binding.create_new_function_pass_manager()
    passes.add_lower_switch_pass()
    passes.add_loop_simplify_pass()
    passes.add_lcssa_pass()
    passes.add_instruction_namer_pass()
    options = binding.create_pipeline_tuning_options(speed_level=2)
    passes.run(module.get_function("thread"), binding.create_pass_builder(target, options))


def twin(program: Program) -> Program:
    return Program(program.name, program.parameters, program.typed, program.debug)


def outline(program: Program, block: tuple[int, int, int]) -> tuple[OutlineUnit, Any]:
    """The sites come out with the numbers that they have in `program`."""
    unit = OutlineUnit(twin(program), machine.new_module(), program.debug, block=block)
    emit_thread(unit, program.typed).linkage = "external"
    module = machine.assemble(unit.module, unit.libraries)
    _tidy(module)
    return unit, module


def lend_globals(scalar: Any, wide: Any) -> None:
    """Let the vector form use the scalar one's constants, such as tables and exceptions."""
    wanted = {variable.name for variable in wide.global_variables}
    for variable in scalar.global_variables:
        if variable.name in wanted:
            variable.linkage = "external"
    scalar.get_function("thread").linkage = "available_externally"
    wide.link_in(scalar)
