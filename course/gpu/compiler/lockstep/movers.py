"""Functions that move each lane's value from or to its own address.

Plain loads and stores do this several times as fast as AMD's gathers and scatters.
"""

from typing import Any

from llvmlite import ir

from course.gpu.compiler.lockstep.frames import size_of
from course.gpu.compiler.native import I32, I64

_SHORT_STRIDES = (2, 3, 4)  # in elements, as of points and pixels


def _begin(module: ir.Module, name: str, result: Any, second: Any) -> tuple[Any, Any]:
    function = ir.Function(module, ir.FunctionType(result, [I64.as_pointer(), second]), name)
    return function, ir.IRBuilder(function.append_basic_block())


def _item(builder: Any, items: Any, lane: int) -> Any:
    return builder.load(builder.gep(items, [I32(lane)]))


def define_scatter(wide: Any, module: ir.Module, name: str) -> ir.Function:
    """Takes the addresses and the values."""
    pointer = wide.element.as_pointer()
    function, builder = _begin(module, name, ir.VoidType(), pointer)
    for lane in range(wide.count):
        address, value = (_item(builder, each, lane) for each in function.args)
        builder.store(value, builder.inttoptr(address, pointer), align=1)
    builder.ret_void()
    return function


def define_gather(wide: Any, module: ir.Module, name: str) -> ir.Function:
    """Takes the addresses, and the bytes from each to the next, or 0 if that is not known."""
    function, builder = _begin(module, name, wide, I64)
    addresses, stride = function.args
    first, size = _item(builder, addresses, 0), size_of(wide.element)

    def load(address: Any, kind: Any = wide.element) -> Any:
        return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)

    def give_each(address_of: Any) -> None:
        values = wide(None)
        for lane in range(wide.count):
            values = builder.insert_element(values, load(address_of(lane)), I32(lane))
        builder.ret(values)

    switch = builder.switch(stride, function.append_basic_block())
    builder.position_at_end(switch.default)
    give_each(lambda lane: builder.add(first, builder.mul(stride, I64(lane))))
    for step in (0, *_SHORT_STRIDES):
        switch.add_case(I64(step * size), block := function.append_basic_block())
        builder.position_at_end(block)
        if not step:
            give_each(lambda lane: _item(builder, addresses, lane))
            continue
        span = load(first, ir.VectorType(wide.element, step * (wide.count - 1) + 1))
        picks = ir.VectorType(I32, wide.count)([step * lane for lane in range(wide.count)])
        builder.ret(builder.shuffle_vector(span, span, picks))
    return function
