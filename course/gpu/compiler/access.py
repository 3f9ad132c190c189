"""The one place where a kernel loads or stores: each access is bounds-checked and reported."""

import math
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from course.gpu import layout
from course.gpu.compiler import marks
from course.gpu.compiler.costs import AXIS_INSTRUCTIONS
from course.gpu.compiler.emitter import Action, Emitter
from course.gpu.compiler.native import I8, I64
from course.gpu.compiler.types import KernelArray, grain, numpy_dtype, refuse

Values = tuple[ir.Value, ...]


@dataclass(frozen=True)
class View:
    """An array or record as LLVM values. With no axes, it is the place of one element.

    `asked` are the indices that led here, until they are checked against `bounds`. Only then do
    they move `offset`, each by its one of `steps`.
    """

    dtype: Any
    base: ir.Value
    offset: ir.Value
    region: ir.Value
    wild: ir.Value
    shape: Values = ()
    strides: Values = ()
    asked: Values = ()
    bounds: Values = ()
    steps: Values = ()

    @property
    def itemsize(self) -> int:
        return numpy_dtype(self.dtype).itemsize


def packed_strides(builder: Any, shape: Values, itemsize: int, order: str = "C") -> Values:
    strides = [I64(itemsize)]
    for length in shape[:0:-1] if order == "C" else shape[:-1]:
        strides.append(builder.mul(strides[-1], length))
    return tuple(strides[::-1] if order == "C" else strides)[: len(shape)]


def unpack(emitter: Emitter, kind: Any, value: ir.Value) -> View:
    builder = emitter.builder
    base, offset, region, wild = (builder.extract_value(value, index) for index in range(4))
    view = View(kind.dtype, base, offset, region, builder.trunc(wild, cgutils.bool_t))
    if not isinstance(kind, KernelArray) or kind.ndim == 0:
        return view
    shape, strides = (
        list(cgutils.unpack_tuple(builder, builder.extract_value(value, index), kind.ndim))
        for index in (4, 5)
    )
    if kind.layout != "A":
        strides[-1 if kind.layout == "C" else 0] = I64(view.itemsize)
    return replace(view, shape=tuple(shape), strides=tuple(strides))


def pack(emitter: Emitter, kind: Any, view: View) -> ir.Value:
    """The value of a view. An index out of range is a fault already here."""
    builder = emitter.builder
    wild = view.wild
    if view.asked:
        wild = builder.or_(wild, builder.not_(_in_bounds(emitter, view)))
        with cgutils.if_unlikely(builder, wild):
            _perform(emitter, view, layout.SILENT, emitter.site(layout.SILENT, emitter.array_name))
    fields = [view.base, _offset(emitter, view), view.region, builder.zext(wild, I8)]
    if isinstance(kind, KernelArray):
        fields += [cgutils.pack_array(builder, axes, I64) for axes in (view.shape, view.strides)]
    value = ir.Constant(emitter.context.get_value_type(kind), ir.Undefined)
    for index, each in enumerate(fields):
        value = builder.insert_value(value, each, index)
    return value


def step_into(emitter: Emitter, view: View, axis: int, index: ir.Value, signed: bool) -> View:
    """Take one axis away by indexing it. A negative index wraps once."""
    builder = emitter.builder
    index = emitter.settled(index)
    if not signed:  # An unsigned index too large for int64 must not look like a negative one.
        index = builder.select(builder.icmp_signed("<", index, I64(0)), I64((1 << 63) - 1), index)
    emitter.cost.add_arithmetic(types.int64, 1)
    return replace(
        view,
        shape=view.shape[:axis] + view.shape[axis + 1 :],
        strides=view.strides[:axis] + view.strides[axis + 1 :],
        asked=(*view.asked, index),
        bounds=(*view.bounds, view.shape[axis]),
        steps=(*view.steps, view.strides[axis]),
    )


def field_of(emitter: Emitter, view: View, name: str) -> View:
    """One field of a record, or of each record of an array."""
    kind = view.dtype.typeof(name)
    view = replace(view, offset=emitter.builder.add(view.offset, I64(view.dtype.offset(name))))
    if not isinstance(kind, types.NestedArray):
        return replace(view, dtype=kind)
    shape, strides = (tuple(map(I64, axes)) for axes in (kind.shape, kind.strides))
    return replace(view, dtype=kind.dtype, shape=view.shape + shape, strides=view.strides + strides)


def _in_bounds(emitter: Emitter, view: View) -> ir.Value:
    builder, inside = emitter.builder, cgutils.true_bit
    for index, length in zip(view.asked, view.bounds, strict=True):
        within = builder.icmp_unsigned("<", builder.add(index, length), builder.add(length, length))
        inside = builder.and_(inside, within)
    return inside


def _offset(emitter: Emitter, view: View) -> ir.Value:
    builder, offset = emitter.builder, view.offset
    for index, length, step in zip(view.asked, view.bounds, view.steps, strict=True):
        negative = builder.icmp_signed("<", index, I64(0))
        wrapped = builder.select(negative, builder.add(index, length), index)
        offset = builder.add(offset, builder.mul(wrapped, step))
    return offset


def event_at(builder: Any, site: ir.Value, region: ir.Value, offset: ir.Value) -> ir.Value:
    label = builder.or_(
        builder.shl(region, I64(layout.REGION_SHIFT)), builder.shl(site, I64(layout.SITE_SHIFT))
    )
    return builder.add(label, offset)


def watch_bits(kind: int) -> int:
    """Which bits of `watch`, other than HEARD, concern this kind of access."""
    reads = kind in (layout.LOAD, layout.ATOMIC)
    return layout.VERIFIED * reads | layout.MARKED * (kind != layout.LOAD)


def _stray(emitter: Emitter, view: View, site: ir.Value) -> None:
    """Python reports the fault or, with checks off, says where the access lands."""
    emitter.put_scratch([I64(len(view.asked)), *view.asked, *view.bounds])
    emitter.set("site", site)
    emitter.set("region", view.region)
    emitter.set("offset", _offset(emitter, view))
    emitter.set("answer", 0)
    emitter.ask(layout.STRAY)


def _differs(builder: Any, old: ir.Value, new: ir.Value, size: int) -> ir.Value:
    return builder.icmp_unsigned(
        "!=", *(builder.bitcast(v, ir.IntType(8 * size)) for v in (old, new))
    )


@dataclass(frozen=True)
class _Touch:
    """One access. It gives the element's old value, and stores `new(old)` if there is a `new`."""

    emitter: Emitter
    view: View
    kind: int
    site: ir.Value
    stored: ir.Type
    new: Any

    def _move(self, address: ir.Value) -> tuple[ir.Value, Any]:
        """The old value, and whether it has changed."""
        emitter, builder = self.emitter, self.emitter.builder
        pointer = builder.inttoptr(address, self.stored.as_pointer())
        old = builder.load(pointer, align=1)
        if not self.new:
            return old, None
        builder.store(value := self.new(old), pointer, align=1)
        changed = _differs(builder, old, value, self.view.itemsize)
        with builder.if_then(builder.load(emitter.unit.counts_changes)):
            emitter.set("changes", builder.add(emitter.get("changes"), builder.zext(changed, I64)))
        return old, changed

    def whole(self) -> ir.Value:
        emitter, view, builder = self.emitter, self.view, self.emitter.builder
        offset, bits = _offset(emitter, view), watch_bits(self.kind)
        address = emitter.address(view.base, offset)
        with builder.meeting() as done:
            suspect = builder.or_(view.wild, builder.not_(_in_bounds(emitter, view)))
            with cgutils.if_unlikely(builder, suspect):
                _stray(emitter, view, self.site)
                with builder.if_then(emitter.wants(layout.EVERY_STEP)):
                    emitter.record(I64(0))
                answer = emitter.get("answer")
                landing = builder.select(cgutils.is_null(builder, answer), address, answer)
                done.arrive(self._move(landing)[0])
            with builder.meeting() as written:
                with builder.if_then(emitter.watch(view.region, bits)):
                    sets = self.kind != layout.LOAD
                    written.arrive(marks.visit(emitter, view.region, address, view.itemsize, sets))
                written.arrive(cgutils.true_bit)
            missing = builder.not_(written.value) if bits & layout.VERIFIED else cgutils.false_bit
            old, changed = self._move(address)
            with builder.if_then(builder.or_(missing, emitter.watch(view.region, layout.HEARD))):
                event = event_at(builder, self.site, view.region, offset)
                emitter.record(event, changed if self.kind == layout.STORE else missing)
            done.arrive(old)
        return done.value

    def quick(self, done: Any) -> None:
        """For an index from 0 up, where nobody wants an event and any mark is as it should be."""
        emitter, view, builder = self.emitter, self.view, self.emitter.builder
        bits, offset = watch_bits(self.kind), view.offset
        other = builder.append_basic_block()

        def require(condition: ir.Value) -> None:
            builder.cbranch(condition, met := builder.append_basic_block(), other).set_weights(
                [99, 1]
            )
            builder.position_at_end(met)

        fine = builder.not_(view.wild)
        for index, length, step in zip(view.asked, view.bounds, view.steps, strict=True):
            inside = builder.icmp_unsigned("<", index, length)
            emitter.bounds_tests[id(emitter.statement)].append(inside)
            fine = builder.and_(fine, inside)
            offset = builder.add(offset, builder.mul(index, step))
        require(fine)
        address = emitter.address(view.base, offset)
        with builder.if_then(emitter.watch(view.region, bits | layout.HEARD)):
            is_one, mark = marks.only_one(emitter, view.region, address, view.itemsize)
            require(builder.and_(is_one, builder.not_(emitter.watch(view.region, layout.HEARD))))
            if bits & layout.VERIFIED:
                require(cgutils.is_not_null(builder, builder.load(mark)))
            else:
                builder.store(I8(1), mark)
        done(self._move(address)[0])
        builder.position_at_end(other)


def _perform(
    emitter: Emitter, view: View, kind: int, site: int, combine: Any = None, *operands: ir.Value
) -> Any:
    """Hand the emitter an access as a function of plain values, which it may emit elsewhere."""
    stored = None if kind == layout.SILENT else _model(emitter, view).get_data_type()
    axes = len(view.asked)

    def touch(emitter: Emitter, site: ir.Value, *values: ir.Value) -> _Touch:
        base, offset, region, wild = values[:4]
        asked, bounds, steps = (values[4 + axes * at :][:axes] for at in range(3))
        place = View(view.dtype, base, offset, region, wild, (), (), asked, bounds, steps)
        new = combine and (lambda old: combine(emitter, place, old, *values[4 + 3 * axes :]))
        return _Touch(emitter, place, kind, site, stored, new)

    def whole(emitter: Emitter, site: ir.Value, *values: ir.Value) -> Any:
        access = touch(emitter, site, *values)
        return access.whole() if stored else _stray(emitter, access.view, site)

    quick = stored and (lambda done, *args: touch(*args).quick(done))
    key = kind, axes, str(stored), combine
    place = view.base, view.offset, view.region, view.wild
    values = [I64(site), *place, *view.asked, *view.bounds, *view.steps, *operands]
    return emitter.perform(Action(key, kind, stored, whole, quick, axes), values)


def _access(emitter: Emitter, view: View, kind: int, *change: Any) -> ir.Value:
    emitter.cost.instructions += 1
    emitter.count_steps()
    number = emitter.site(kind, emitter.array_name, view.itemsize)
    site = emitter.program.sites[number]
    site.merges = isinstance(view.dtype, types.Integer)
    if kind == layout.LOAD and not site.unrolled:
        site.addressing = AXIS_INSTRUCTIONS * len(view.bounds)
    piece = math.gcd(view.itemsize, grain(numpy_dtype(view.dtype)))
    emitter.unit.aliases.access(emitter.subject, kind, piece)
    emitter.unit.steering.decides(emitter.sources[:2] if kind >= layout.ATOMIC else emitter.placing)
    if kind != layout.STORE:
        emitter.unit.steering.load(emitter.subject, emitter.target)
    return _perform(emitter, view, kind, number, *change)


def _model(emitter: Emitter, view: View) -> Any:
    return emitter.context.data_model_manager[view.dtype]


def complex_part(emitter: Emitter, view: View, imaginary: bool) -> View:
    offset = emitter.builder.add(view.offset, I64(imaginary * view.itemsize // 2))
    return replace(view, dtype=view.dtype.underlying_float, offset=offset)


_LETTERS = {types.CharSeq: types.uint8, types.UnicodeCharSeq: types.uint32}


def _letters(emitter: Emitter, view: View) -> list[View]:
    """The places of a text element's letters, which are moved one by one."""
    letter = _LETTERS[type(view.dtype)]
    starts = range(0, view.itemsize, letter.bitwidth // 8)
    offsets = (emitter.builder.add(view.offset, I64(start)) for start in starts)
    return [replace(view, dtype=letter, offset=offset) for offset in offsets]


def load(emitter: Emitter, view: View) -> ir.Value:
    if type(view.dtype) in _LETTERS:
        letters = [load(emitter, place) for place in _letters(emitter, view)]
        return cgutils.pack_array(emitter.builder, letters)
    if isinstance(view.dtype, types.Complex):  # The card also moves the two parts one by one.
        parts = [load(emitter, complex_part(emitter, view, part)) for part in (False, True)]
        return cgutils.make_anonymous_struct(emitter.builder, parts)
    return _model(emitter, view).from_data(emitter.builder, _access(emitter, view, layout.LOAD))


def _replace(emitter: Emitter, place: View, old: ir.Value, new: ir.Value) -> ir.Value:
    return new


def store(emitter: Emitter, view: View, value: ir.Value) -> None:
    if type(view.dtype) in _LETTERS:
        for at, place in enumerate(_letters(emitter, view)):
            store(emitter, place, emitter.builder.extract_value(value, at))
        return
    if isinstance(view.dtype, types.Complex):
        for part in (False, True):
            number = emitter.builder.extract_value(value, int(part))
            store(emitter, complex_part(emitter, view, part), number)
        return
    stored = _model(emitter, view).as_data(emitter.builder, value)
    _access(emitter, view, layout.STORE, _replace, stored)


def update(emitter: Emitter, view: View, kind: int, combine: Any, *operands: ir.Value) -> ir.Value:
    """An atomic: store `combine(emitter, view, old, *operands)`, and return the old value."""
    return _access(emitter, view, kind, combine, *operands)


def fetch(emitter: Emitter, kind: Any, view: View) -> ir.Value:
    """The value of type `kind` at `view`: a load for a number, a reference for anything else."""
    if view.shape or isinstance(view.dtype, types.Record) or isinstance(kind, KernelArray):
        return pack(emitter, kind, view)
    return load(emitter, view)


def require_writable(kind: Any) -> None:
    if kind.readonly:
        refuse("this array is constant: a kernel can read it but not write to it")
