"""Lowers typed functions to LLVM. A device function is lowered anew at each call to it."""

import re
from collections import defaultdict
from typing import Any

from llvmlite import ir as llvm
from numba.core import callconv, cgutils, funcdesc, ir, lowering, types
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.ir_utils import get_definition, guard

from course.gpu import layout
from course.gpu.compiler import bare_loops, loops
from course.gpu.compiler.builder import GpuBuilder
from course.gpu.compiler.costs import ROUND_INSTRUCTIONS
from course.gpu.compiler.emitter import Emitter, Unit
from course.gpu.compiler.hoisting import Hoisting
from course.gpu.compiler.operations.arithmetic import lower_own_form
from course.gpu.compiler.operations.printing import emit_print
from course.gpu.compiler.types import (
    ArrayIterator,
    KernelArray,
    KernelRecord,
    OperationType,
    refuse,
)
from course.gpu.errors import PACKAGE, Line


def holds_memory(kind: Any) -> bool:
    """Whether a value of this type can lead to an array."""
    if isinstance(kind, (KernelArray, KernelRecord, ArrayIterator)):
        return True
    if isinstance(kind, OperationType):
        return holds_memory(kind.receiver)
    if isinstance(kind, types.BaseTuple):
        return any(map(holds_memory, kind))
    return isinstance(kind, (types.IteratorType, types.Pair, types.Optional))


def _written_name(variable: str) -> str:
    """A variable's name without the suffixes of SSA; empty for a temporary."""
    return "" if variable.startswith("$") else re.sub(r"\.\d+", "", variable)


class FunctionLowering(lowering.Lower):
    """Numba's lowering, with an emitter that follows it from statement to statement."""

    def __init__(self, unit: Unit, typed: Any, caller: Emitter | None) -> None:
        self.unit, self.caller = unit, caller
        self.in_library = typed.ir.loc.filename.startswith(PACKAGE) and caller is not None
        self.site_kinds: dict[int, list[int]] = defaultdict(list)
        self.pieces: dict[int, list[llvm.Block]] = {}  # that each of Numba's blocks becomes
        description = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            typed.ir, typed.typemap, typed.result, typed.calltypes, None, True, False, ()
        )
        super().__init__(unit.context, unit, description, typed.ir)
        self.emit_environment_object()
        with self.context.push_code_library(unit):
            self.lower_normal_function(description)

    def setup_function(self, description: Any) -> None:
        kind = self.call_conv.get_function_type(description.restype, description.argtypes)
        self.function = llvm.Function(self.module, kind, self.module.get_unique_name("function"))
        self.function.linkage = "internal"
        self.function.attributes.add("alwaysinline")
        self.builder = GpuBuilder(self.function.append_basic_block("entry"))
        self.call_helper = self.call_conv.init_call_helper(self.builder)
        self.emitter = self.unit.emitter(self.builder, self.function.args[1])
        self.emitter.context = self.context
        self.emitter.lowering = self
        self.emitter.function = self.func_ir.func_id.func_name
        self.prefix = (*self.caller.position, len(self.unit.program.sites)) if self.caller else ()
        if self.caller and self.in_library:
            self.emitter.line, self.emitter.function = self.caller.line, self.caller.function
            self.emitter.array_name = self.caller.array_name

    def variable(self, name: str) -> tuple[str, str]:
        return self.function.name, name

    def lower_function_body(self) -> Any:
        cfg = compute_cfg_from_blocks(self.func_ir.blocks)
        self.loops = cfg.loops()
        self.labels = {id(block): label for label, block in self.blocks.items()}
        # A jump to a loop's header goes through one of two blocks: a way in, and a way round.
        self.gates = {
            header: (
                self.builder.append_basic_block("in"),
                self.builder.append_basic_block("round"),
            )
            for header in self.loops
        }
        tail = super().lower_function_body()
        for header, loop in self.loops.items():
            self._lower_gates(cfg, loop, *self.gates[header])
        return tail

    def _lower_gates(self, cfg: Any, loop: Any, way_in: Any, way_round: Any) -> None:
        builder, emitter, header = self.builder, self.emitter, self.blkmap[loop.header]
        builder.position_at_end(way_in)
        entered = cgutils.alloca_once(builder, cgutils.bool_t, zfill=True)
        builder.branch(header)
        builder.position_at_end(way_round)
        made = len(self.function.blocks)
        # A warp meets the end of a round after all else in the loop, inner loops included.
        emitter.position = (*self.prefix, max(loop.body), layout.MAX_SITES + len(loop.body))
        self._locate(
            min((self.blocks[n].terminator.loc for n in loop.body), key=lambda at: at.line)
        )
        emitter.cost.instructions += ROUND_INSTRUCTIONS * (self._form(loop) == "counted")
        habits = loops.study(self, cfg, loop, self.site_kinds)
        values = [self.loadvar(name) for name in habits.steering or []]
        loops.emit_round(emitter, habits, values, entered)
        builder.branch(header)
        statements = (statement for label in loop.body for statement in self.blocks[label].body)
        kinds = [kind for statement in statements for kind in self.site_kinds[id(statement)]]
        innermost = len(loop.body & self.loops.keys()) == 1
        if self.unit.copies_loops and innermost and bare_loops.suits(kinds):
            body = [piece for label in sorted(loop.body) for piece in self.pieces[label]]
            body += [way_round, *self.function.blocks[made:]]
            gates = [way_in, builder.block]
            bare_loops.add_copy(emitter, header, body, gates, Hoisting(self, cfg, loop))

    def _form(self, loop: Any) -> str:
        """The card's compiler unrolls a `for` over a tuple or a range of constants."""
        for advance in self.blocks[loop.header].find_exprs("iternext"):
            iterator = guard(get_definition, self.func_ir, advance.value)
            if isinstance(iterator, ir.Expr) and iterator.op == "getiter":
                source = guard(get_definition, self.func_ir, iterator.value)
                is_call = isinstance(source, ir.Expr) and source.op == "call"
                kinds = [
                    self.typeof(v.name) for v in (source.args if is_call else [iterator.value])
                ]
                fixed = all(isinstance(kind, (types.Literal, types.BaseTuple)) for kind in kinds)
                short = all(abs(getattr(kind, "literal_value", 0)) <= 32 for kind in kinds)
                return "unrolled" if fixed and short else "counted"
        return "open"

    def _locate(self, location: ir.Loc) -> None:
        if not self.in_library:
            self.emitter.line = Line(location.filename, location.line)

    def pre_block(self, block: ir.Block) -> None:
        super().pre_block(block)
        self.label = self.labels[id(block)]
        self.emitter.position = (*self.prefix, self.label)
        around = [loop for loop in self.loops.values() if self.label in loop.body]
        inner = min(around, key=lambda loop: len(loop.body), default=None)
        self.emitter.cost.unrolled = inner is not None and self._form(inner) == "unrolled"

    def lower_block(self, block: ir.Block) -> None:
        first, made = self.builder.block, len(self.function.blocks)
        super().lower_block(block)
        self.pieces[self.label] = [first, *self.function.blocks[made:]]

    def lower_inst(self, inst: Any) -> None:
        emitter, sites = self.emitter, self.unit.program.sites
        self._locate(inst.loc)
        self._follow_arrays(inst)
        self._follow_values(inst)
        if isinstance(inst, ir.Assign) and isinstance(inst.value, ir.Expr):
            signature = self.fndesc.calltypes.get(inst.value)
            emitter.cost.add_expression(inst.value, self.fndesc.typemap, signature)
        before = len(sites)
        if inst.is_terminator:
            self._lower_terminator(inst)
        else:
            super().lower_inst(inst)
        self.site_kinds[id(inst)] = [site.kind for site in sites[before:]]

    def _lower_terminator(self, inst: Any) -> None:
        emitter = self.emitter
        if isinstance(inst, ir.Branch):
            emitter.cost.instructions += self.label not in self.loops
            emitter.mark(layout.BRANCH, flag=self._cast_var(inst.cond, types.boolean))
        elif emitter.cost.instructions:
            emitter.mark(layout.WORK)
        if isinstance(inst, ir.Return):
            self.unit.aliases.flow([self.variable(inst.value.name)], self.variable("return"))
        elif isinstance(inst, ir.DynamicRaise):
            refuse("an exception in a kernel can carry constants only")
        direct = dict(self.blkmap)
        for header, loop in self.loops.items():
            self.blkmap[header] = self.gates[header][self.label in loop.body]
        super().lower_inst(inst)
        self.blkmap.update(direct)

    def _follow_arrays(self, inst: Any) -> None:
        emitter = self.emitter
        if isinstance(inst, ir.Assign):
            value = inst.value
            read = [value] if isinstance(value, ir.Var) else []
            read = value.list_vars() if isinstance(value, ir.Expr) else read
            emitter.target = self.variable(inst.target.name)
        else:
            names = ("target", "value") if hasattr(inst, "value") else ()
            read = [getattr(inst, name) for name in names if hasattr(inst, name)]
        arrays = [v.name for v in read if holds_memory(self.typeof(v.name))]
        emitter.statement, emitter.sources = inst, [self.variable(name) for name in arrays]
        if arrays:
            emitter.subject = emitter.sources[0]
            if not self.in_library:
                emitter.array_name = self._array_name(arrays[0])
        if isinstance(inst, ir.Assign) and holds_memory(self.typeof(inst.target.name)):
            is_argument = isinstance(inst.value, ir.Arg)
            sources = [self.variable(f"#{inst.value.index}")] if is_argument else emitter.sources
            self.unit.aliases.flow(sources, emitter.target)
            emitter.target_name = self._name_given(inst.target.name)

    def _follow_values(self, inst: Any) -> None:
        emitter, steering = self.emitter, self.unit.steering
        value = getattr(inst, "value", None)
        emitter.placing = read = [self.variable(name) for name in loops.reads(inst)]
        if isinstance(inst, ir.Assign):
            given = [self.variable(f"#{value.index}")] if isinstance(value, ir.Arg) else read
            steering.flow(given, emitter.target)
        elif isinstance(inst, ir.Return):
            steering.flow(read, self.variable("return"))
        elif isinstance(value, ir.Var) and not holds_memory(self.typeof(value.name)):  # a store
            names = [variable.name for variable in inst.list_vars()]
            names.remove(value.name)
            emitter.placing = list(map(self.variable, names))
        # An index into a tuple may end the thread.
        if isinstance(inst, ir.Branch) or getattr(value, "op", "") == "getitem":
            steering.decides(read)

    def _array_name(self, variable: str) -> str:
        """The student's name for an array, looking back through temporaries."""
        seen = set()
        while not _written_name(variable) and variable not in seen:
            seen.add(variable)
            made = next(iter(self.func_ir._definitions.get(variable, [])), None)
            if isinstance(made, (ir.Global, ir.FreeVar)):
                return made.name
            read = made.list_vars() if isinstance(made, ir.Expr) else [made]
            leads = [
                v.name for v in read if isinstance(v, ir.Var) and holds_memory(self.typeof(v.name))
            ]
            variable = leads[0] if leads else variable
        return _written_name(variable) or "an array"

    def _name_given(self, variable: str) -> str:
        """The student's name for a new array, looking forward through temporaries."""
        for later in self._cur_ir_block.find_insts(ir.Assign):
            if not _written_name(variable) and variable in loops.reads(later):
                variable = later.target.name
        return _written_name(variable) or "an array"

    def lower_assign(self, kind: Any, inst: ir.Assign) -> Any:
        if isinstance(kind, OperationType) and not kind.receiver:
            return self.context.get_constant_null(kind)
        return super().lower_assign(kind, inst)

    def lower_expr(self, result: Any, expr: ir.Expr) -> Any:
        return lower_own_form(self, result, expr) or super().lower_expr(result, expr)

    def lower_call(self, result: Any, expr: ir.Expr) -> Any:
        callee = self.typeof(expr.func.name)
        if not isinstance(callee, OperationType):
            return super().lower_call(result, expr)
        builder, context = self.builder, self.context

        def given(variable: ir.Var) -> tuple[Any, Any, Any]:
            return self.typeof(variable.name), self.loadvar(variable.name), variable.name

        def default(value: Any) -> tuple[Any, Any, Any]:
            kind = context.typing_context.resolve_value_type_prefer_literal(value)
            return kind, context.get_constant_generic(builder, kind, value), ""

        args = [given(variable) for variable in expr.args]
        if callee.receiver:
            receiver = builder.extract_value(self.loadvar(expr.func.name), 0)
            args.insert(0, (callee.receiver, receiver, expr.func.name))
        if expr.vararg:
            kinds, packed, name = given(expr.vararg)
            args += [(k, builder.extract_value(packed, i), name) for i, k in enumerate(kinds)]
        args = callee.bind(args, [(key, given(variable)) for key, variable in expr.kws], default)
        plan = callee.target.plan(*(kind for kind, _, _ in args))
        values = [
            context.cast(builder, value, kind, wanted)
            for (kind, value, _), wanted in zip(args, plan.parameters, strict=True)
        ]
        self.emitter.sources = [self.variable(name) for _, _, name in args]
        value = plan.emit(self.emitter, *values)
        return context.cast(builder, value or context.get_dummy_value(), plan.result, result)

    def lower_print(self, inst: ir.Print) -> None:
        if inst.vararg:
            refuse("print(*values) does not work in a kernel: name each value")
        items = [(self.typeof(v.name), self.loadvar(v.name)) for v in inst.args]
        emit_print(self.emitter, items)


def emit_call(emitter: Emitter, typed: Any, args: Any) -> tuple[Any, Any]:
    """Lower a function and call it with the thread's state. Gives its status code and result."""
    builder, convention = emitter.builder, emitter.context.call_conv
    callee = emitter.lowering
    if not callee or callee.func_ir is not typed.ir:  # Otherwise the function calls itself.
        callee = FunctionLowering(emitter.unit, typed, emitter if emitter.statement else None)
    for index, source in enumerate(emitter.sources):
        emitter.unit.aliases.flow([source], callee.variable(f"#{index}"))
    for index in range(len(args)):  # The engine's own functions may take arguments in any order.
        given = emitter.placing if callee.in_library else emitter.sources[index : index + 1]
        emitter.unit.steering.flow(given, callee.variable(f"#{index}"))
    for flows in (emitter.unit.aliases, emitter.unit.steering):
        flows.flow([callee.variable("return")], emitter.target)
    slot, state = callee.function.args[:2]
    result = cgutils.alloca_once(builder, slot.type.pointee)
    packed = convention._get_arg_packer(typed.parameters).as_arguments(builder, args)
    code = builder.call(
        callee.function, [result, builder.bitcast(emitter.state, state.type), *packed]
    )
    return code, result


def emit_device_call(emitter: Emitter, typed: Any, args: Any) -> Any:
    builder, context = emitter.builder, emitter.context
    code, result = emit_call(emitter, typed, args)
    status = context.call_conv._get_return_status(builder, code, callconv.excinfo_ptr_t(None))
    with cgutils.if_unlikely(builder, status.is_error):
        builder.ret(code)
    value = context.get_returned_value(builder, typed.result, builder.load(result))
    if isinstance(typed.result, types.Optional):
        some = context.make_optional_value(builder, typed.result.type, value)
        return builder.select(
            status.is_none, context.make_optional_none(builder, typed.result.type), some
        )
    return value
