"""Takes a Python function through Numba's CPU front end to typed IR, and makes it callable."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import PassManager
from numba.core.cpu_options import ParallelOptions
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from course.gpu.compiler import explain, lowering, recursion
from course.gpu.compiler.legality import require_legal, require_legal_syntax
from course.gpu.compiler.substitution import SubstituteNames
from course.gpu.compiler.types import Operation, Plan, refuse
from course.gpu.compiler.unassigned import GuardUnassigned
from course.gpu.errors import UserError


@dataclass(frozen=True)
class Typed:
    ir: Any
    typemap: Any
    calltypes: Any
    parameters: tuple[Any, ...]
    result: Any


def kernel_flags() -> Any:
    flags = compiler.Flags()
    flags.nrt, flags.error_model, flags.auto_parallel = False, "numpy", ParallelOptions(False)
    flags.enable_ssa = True
    return flags


def _passes(state: Any) -> PassManager:
    manager = compiler.DefaultPassBuilder.define_untyped_pipeline(state)
    manager.add_pass_after(SubstituteNames, untyped_passes.InlineClosureLikes)
    manager.add_pass_after(GuardUnassigned, SubstituteNames)
    manager.passes = [
        each for each in manager.passes if each[0] is not untyped_passes.InlineInlinables
    ]
    manager.add_pass(typed_passes.NopythonTypeInference, "infer types")
    manager.add_pass(typed_passes.PreLowerStripPhis, "leave SSA")
    manager.finalize()
    return manager


def infer(function: Callable[..., Any], parameters: tuple[Any, ...], result: Any = None) -> Typed:
    flags = kernel_flags()
    contexts = cpu_target.typing_context, cpu_target.target_context
    state = compiler.CompilerBase(*contexts, None, parameters, result, flags, {}).state
    state.func_id = compiler.bytecode.FunctionIdentity.from_function(function)
    require_legal_syntax(function.__code__)
    with ConfigStack().enter(flags):
        untyped_passes.ExtractByteCode().run_pass(state)
        _passes(state).run(state)
    require_legal(state.func_ir, state.typemap)
    return Typed(state.func_ir, state.typemap, state.calltypes, state.args, state.return_type)


_inferring: list[tuple["DeviceFunction", tuple[Any, ...]]] = []  # innermost last


class DeviceFunction(Operation):
    """A Python function as kernels call it. With `signatures`, it takes only those types."""

    def __init__(self, function: Callable[..., Any], signatures: tuple[Any, ...] = ()) -> None:
        super().__init__(self._plan, function.__name__, function)
        self.py_func, self.signatures = function, signatures
        self.typed: dict[tuple[Any, ...], Typed] = {}
        self._recursive = False
        kinds = [each.kind for each in self.parameters.parameters.values()]
        star = inspect.Parameter.VAR_POSITIONAL
        self._fixed = kinds.index(star) if star in kinds else None

    def _declared(self, given: tuple[Any, ...]) -> tuple[tuple[Any, ...], Any]:
        if not self.signatures:
            return given, None
        chosen = cpu_target.typing_context.resolve_overload(self, self.signatures, given, {})
        if chosen is None:
            kinds = ", ".join(str(types.unliteral(kind)) for kind in given)
            refuse(f"no signature of {self.__name__} takes ({kinds})")
        return chosen.args, chosen.return_type

    def _gathered(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments, with those for *args as one tuple."""
        if self._fixed is None:
            return given
        return *given[: self._fixed], types.StarArgTuple.from_types(given[self._fixed :])

    def typed_for(self, parameters: tuple[Any, ...], result: Any) -> Typed:
        if parameters not in self.typed:
            _inferring.append((self, parameters))
            try:
                self.typed[parameters] = infer(self.py_func, self._gathered(parameters), result)
            finally:
                _inferring.pop()
        return self.typed[parameters]

    def _plan(self, *given: Any) -> Plan:
        parameters, result = self._declared(given)
        emit = functools.partial(self._emit, parameters)
        if any(function is self for function, _ in _inferring):
            if result is None:
                refuse(
                    f"`{self.__name__}` calls itself, and so needs a signature, "
                    'as in @cuda.jit("int64(int64)", device=True)'
                )
            if _inferring[-1] != (self, parameters):
                refuse(f"`{self.__name__}` may call itself only directly, and with the same types")
            self._recursive = True
            return Plan(result, parameters, emit)
        try:
            return Plan(self.typed_for(parameters, result).result, parameters, emit)
        except UserError:
            raise
        except Exception as error:
            explain.pass_on(error)

    def _emit(self, parameters: tuple[Any, ...], emitter: Any, *args: Any) -> Any:
        typed, fixed = self.typed[parameters], self._fixed
        if fixed is not None:
            rest = emitter.context.make_tuple(emitter.builder, typed.parameters[-1], args[fixed:])
            args, gathered = (*args[:fixed], rest), object()
            for flows in (emitter.unit.aliases, emitter.unit.steering):
                flows.flow(emitter.sources[fixed:], gathered)
            emitter.sources[fixed:] = [gathered]
        if not self._recursive:
            return lowering.emit_device_call(emitter, typed, args)
        is_inner = emitter.lowering.func_ir is typed.ir
        call = recursion.emit_inner_call if is_inner else recursion.emit_outer_call
        return call(emitter, typed, args)
