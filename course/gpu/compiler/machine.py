"""Optimises LLVM modules, and loads them as machine code."""

from typing import Any

from llvmlite import binding, ir
from numba.core.registry import cpu_target

from course.gpu.compiler.types import refuse

_published: dict[Any, tuple[ir.Function, Any]] = {}  # each function, and what owns its code


def _target_machine() -> Any:
    codegen = cpu_target.target_context.codegen()
    options = {"opt": 2}
    codegen._customize_tm_options(options)
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(**options)


def optimise(module: Any, machine: Any) -> None:
    options = binding.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    # Every wait must stand in the coroutine itself before the default pipeline splits it.
    inliner = binding.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.add_global_dead_code_eliminate_pass()
    inliner.run(module, binding.create_pass_builder(machine, options))
    builder = binding.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _require_symbols(module: Any) -> None:
    """LLVM ends the process if it meets a symbol that it cannot find."""
    for function in module.functions:
        name = function.name
        missing = name.startswith("NRT_") or not binding.address_of_symbol(name)
        if function.is_declaration and not name.startswith("llvm.") and missing:
            refuse(f"it needs `{name}`, which the virtual GPU does not have")


def new_module() -> ir.Module:
    module, codegen = ir.Module(), cpu_target.target_context.codegen()
    module.triple, module.data_layout = binding.get_process_triple(), str(codegen.target_data)
    return module


def assemble(source: ir.Module, libraries: Any = ()) -> Any:
    """The module in LLVM's own form, with the parts of Numba's library that it calls."""
    module = binding.parse_assembly(str(source))
    for library in dict.fromkeys(libraries):
        module.link_in(library._get_module_for_linking(), preserve=True)
    module.verify()
    return module


def load(module: Any) -> Any:
    """Gives the engine that owns the code."""
    machine = _target_machine()
    optimise(module, machine)
    _require_symbols(module)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine


def common_function(module: ir.Module, key: Any, define: Any) -> ir.Function:
    """Declare a function that all kernels share. The first use compiles `define(module, name)`."""
    if key not in _published:
        function = define(source := new_module(), f"course.gpu.{len(_published)}")
        function.linkage = "external"
        engine = load(assemble(source))
        binding.add_symbol(function.name, engine.get_function_address(function.name))
        _published[key] = function, engine
    function = _published[key][0]
    if function.name not in module.globals:
        declared = ir.Function(module, function.ftype, function.name)
        declared.calling_convention = function.calling_convention
        declared.attributes.add("nounwind")
    return module.globals[function.name]
