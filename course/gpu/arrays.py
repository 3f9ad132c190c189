"""Arrays in a virtual card's memory, as the host sees them: views and copies."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numba
import numpy as np

from course.gpu import context, copies, pages
from course.gpu.compiler.types import grain
from course.gpu.context import VirtualGPU
from course.gpu.errors import BadIndex, BadType, BadValue, Missing, Unsupported, here
from course.gpu.memory import Allocation, poison

Axes = tuple[int, ...]
_FETCH = "Work on it in a kernel, or fetch it with copy_to_host() and use NumPy."


def packed_strides(shape: Axes, itemsize: int, order: str = "C") -> Axes:
    if order not in ("C", "F"):
        raise BadValue(here(f"order must be 'C' or 'F', not {order!r}"))
    sides = (shape[at + 1 :] if order == "C" else shape[:at] for at in range(len(shape)))
    return tuple(itemsize * math.prod(side) for side in sides)


def as_shape(shape: Any) -> Axes:
    try:
        axes = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise BadType(here(f"A shape is made of integers, and this is {shape!r}")) from None
    if any(length < 0 for length in axes):
        raise BadValue(here(f"A shape cannot be negative, and this is {axes}"))
    return axes


def span(shape: Axes, strides: Axes, itemsize: int) -> tuple[int, int]:
    """The lowest byte and one past the highest, counted from the first element."""
    if 0 in shape:
        return 0, 0
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches) + itemsize


def is_packed(array: Any, order: str) -> bool:
    wanted = packed_strides(array.shape, array.dtype.itemsize, order)
    axes = zip(array.shape, array.strides, wanted, strict=True)
    return 0 in array.shape or all(length == 1 or a == b for length, a, b in axes)


def _without_repeats(array: Any) -> Any:
    """A broadcast array's distinct elements."""
    if 0 not in array.strides or not array.size:
        return array
    key = tuple(slice(None) if stride else 0 for stride in array.strides)
    return array.select(key) if isinstance(array, DeviceNDArray) else array[(*key, ...)]


def require_contiguous(array: Any) -> None:
    core = _without_repeats(array)
    if not (is_packed(core, "C") or is_packed(core, "F")):
        headline = (
            "This array is a non-contiguous buffer, and a copy moves one unbroken run of bytes"
        )
        advice = "Pack it with np.ascontiguousarray(), or copy row by row with copy_2d."
        if isinstance(array, DeviceNDArray):
            advice = "The gaps are in the device array. Copy row by row with copy_2d."
        raise BadValue(here(headline, advice))


def _require_alike(one: Any, other: Any, same_strides: bool) -> None:
    def long_axes(array: Any, values: Axes) -> list[int]:
        return [value for value, length in zip(values, array.shape, strict=True) if length != 1]

    if one.dtype != other.dtype:
        raise BadType(
            here(f"A copy between arrays of incompatible dtype: {one.dtype} vs. {other.dtype}")
        )
    for what in ("shape", "strides")[: 1 + (same_strides and one.size > 0)]:
        a, b = getattr(one, what), getattr(other, what)
        if long_axes(one, a) != long_axes(other, b):
            raise BadValue(here(f"A copy between arrays of incompatible {what}: {a} vs. {b}"))


class DeviceNDArray:
    """A strided view of an allocation, with the interface of Numba's class of this name."""

    __cuda_ndarray__ = is_virtual = True

    def __init__(
        self,
        gpu: VirtualGPU,
        shape: Axes,
        strides: Axes,
        dtype: np.dtype,
        allocation: Allocation | None = None,
        offset: int = 0,
        stream: Any = 0,
    ) -> None:
        self.stream = stream  # for copies that name none
        self.shape, self.strides, self.dtype, self.offset = shape, strides, dtype, offset
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        low, high = span(shape, strides, dtype.itemsize)
        self.start, self.stop, self.alloc_size = offset + low, offset + high, high - low
        if allocation is None:
            if low < 0:
                raise BadValue(here("A new device array cannot have negative strides"))
            gpu.require_working()
            allocation = Allocation(high, grain(dtype))
            gpu.memory.place(allocation)
        self._home, self.allocation = gpu, allocation

    def __repr__(self) -> str:
        return f"<device array of shape {self.shape} and dtype {self.dtype}>"

    @property
    def gpu(self) -> VirtualGPU:
        """The card that this array's copies are charged to: the one that last used it."""
        gpu = context.current()
        return gpu if gpu and self.allocation in gpu.memory.addresses else self._home

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        address = self.gpu.memory.place(self.allocation) + self.offset if self.size else 0
        return {
            "shape": self.shape,
            "strides": None if self.is_c_contiguous() else self.strides,
            "data": (address, False),
            "typestr": self.dtype.str,
            "stream": int(self.stream) or None,
            "version": 3,
        }

    @property
    def gpu_data(self) -> Allocation:
        return self.allocation

    def is_c_contiguous(self) -> bool:
        return is_packed(self, "C")

    def is_f_contiguous(self) -> bool:
        return is_packed(self, "F")

    @property
    def flags(self) -> dict[str, bool]:
        return {"C_CONTIGUOUS": self.is_c_contiguous(), "F_CONTIGUOUS": self.is_f_contiguous()}

    @functools.cached_property
    def layout(self) -> str:
        repeats = 0 in self.strides and self.size > 0
        return next((order for order in "CF" if is_packed(self, order) and not repeats), "A")

    def __len__(self) -> int:
        if not self.shape:
            raise BadType(here("A device array with no dimensions has no length"))
        return self.shape[0]

    def elements(self) -> np.ndarray:
        """The card's bytes themselves, as a NumPy array. Objects appear as their addresses."""
        dtype = np.dtype((np.void, self.dtype.itemsize)) if self.dtype.hasobject else self.dtype
        offset = self.offset if self.size else 0
        return np.ndarray(self.shape, dtype, self.allocation.data, offset, self.strides)

    def marks(self) -> np.ndarray:
        return self.allocation.marks(self.offset, self.shape, self.strides, self.dtype.itemsize)

    def view_of(self, view: np.ndarray) -> "DeviceNDArray":
        offset = pages.address(view) - self.allocation.base if view.size else self.offset
        dtype = self.dtype if self.dtype.hasobject else view.dtype
        return DeviceNDArray(
            self._home, view.shape, view.strides, dtype, self.allocation, offset, self.stream
        )

    def bind(self, stream: Any = 0) -> "DeviceNDArray":
        """The same array, with another stream for the copies that name none."""
        bound = self.view_of(self.elements())
        bound.stream = stream
        return bound

    def write(self, source: Any) -> None:
        """Store a host or device array, broadcast to this shape, with what it has unwritten."""
        if not self.size:
            return
        on_device = isinstance(source, DeviceNDArray)
        values = source.elements() if on_device else source
        if on_device:
            self.allocation.objects.update(source.allocation.objects)
        elif self.dtype.hasobject:
            if self.dtype != object:
                raise Unsupported(here("A record with a Python object in it cannot go to a card"))
            self.allocation.objects.update({id(each): each for each in values.flat})
            values = np.vectorize(id, [np.intp])(values).view(self.elements().dtype)
        is_whole = self.nbytes == self.alloc_size == self.allocation.size
        if is_whole:
            self.allocation.expect_filling()
        self.elements()[...] = values
        if on_device and not source.allocation.all_written and source.dtype == self.dtype:
            if self.allocation.all_written:
                self.allocation.all_written = False
                self.allocation.written[:] = 1
            self.marks()
            source.allocation.refine(self.allocation.unit)
            marks = source.marks()
            self.allocation.refine(source.allocation.unit)
            self.marks()[...] = marks
            self.allocation.filled = 0
        elif is_whole:
            self.allocation.mark_all_written()
        elif not self.allocation.all_written:
            self.marks()[...] = True

    def read_into(self, host: np.ndarray) -> None:
        """Fill a host array of this shape. What nothing has written arrives as poison."""
        if not self.size:
            return
        if self.dtype.hasobject:
            fetch = np.frompyfunc(self.allocation.objects.get, 1, 1)
            host[...] = fetch(self.elements().view(np.intp))
            return
        host[...] = self.elements()
        if not self.allocation.all_written and not (marks := self.marks()).all():
            piece = np.dtype((np.void, self.allocation.unit))
            pieces = np.asarray(host)[..., None].view(piece)
            np.copyto(pieces, poison(self.dtype).view(piece), where=~marks)

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        """Copy a host array, or another device array, into this one."""
        on_device = isinstance(ary, DeviceNDArray)
        if not (on_device or isinstance(ary, (np.ndarray, np.void))):
            raise BadType(here(f"copy_to_device takes an array, not a {type(ary).__name__}"))
        if ary.size == 0:
            return
        require_contiguous(self)
        if on_device:
            require_contiguous(ary)
        target, source = (
            _without_repeats(self),
            _without_repeats(ary if on_device else np.asarray(ary)),
        )
        _require_alike(target, source, same_strides=on_device)
        copies.copy(self.gpu, target.squeeze(), source.squeeze(), stream or self.stream)

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        """Copy this array into `ary`, or into a new NumPy array."""
        if any(stride < 0 for stride in self.strides):
            raise Unsupported(
                here(f"A copy to the host cannot follow negative strides: {self.strides}")
            )
        if ary is not None and not isinstance(ary, np.ndarray):
            headline = f"copy_to_host fills a NumPy array, not a {type(ary).__name__}"
            raise BadType(
                here(headline, "Between two device arrays, use target.copy_to_device(source).")
            )
        if ary is not None:
            _require_alike(self, ary, same_strides=True)
        if ary is None and self.dtype.hasobject:
            ary = np.empty(self.shape, self.dtype)
        elif ary is None:
            # Like Numba's, the result keeps the strides, and so the gaps between a view's rows.
            whole = np.empty(self.alloc_size, np.uint8)
            ary = np.ndarray(self.shape, self.dtype, whole, 0, self.strides if self.size else None)
        if not ary.flags.writeable:
            raise BadValue(here("copy_to_host cannot fill a read-only array"))
        copies.copy(self.gpu, ary.squeeze(), self.squeeze(), stream or self.stream, self.alloc_size)
        return ary

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise BadValue(here("A device array reaches NumPy only as a copy"))
        return np.asarray(self.copy_to_host(), dtype)

    def select(self, key: Any) -> "DeviceNDArray":
        if isinstance(key, str) and self.dtype.names and not self.shape:
            return self.view_of(self.elements()[key])
        parts = key if isinstance(key, tuple) else (key,)
        for part in parts:
            if not isinstance(part, (slice, int, np.integer)):
                raise BadType(
                    here(f"A device array takes integers and slices, not {type(part).__name__}")
                )
        parts = tuple(int(part) if isinstance(part, int) else part for part in parts)
        try:
            return self.view_of(self.elements()[(*parts, ...)])
        except IndexError as error:
            raise BadIndex(here(f"On this device array, {error}")) from None
        except (TypeError, ValueError) as error:
            raise BadValue(here(f"On this device array, {error}")) from None

    def getitem(self, item: Any, stream: Any = 0) -> Any:
        part = self.select(item)
        return part if part.shape or part.dtype.names else part.copy_to_host(stream=stream)[()]

    def setitem(self, key: Any, value: Any, stream: Any = 0) -> None:
        part = self.select(key)
        on_device = isinstance(value, DeviceNDArray)
        source = value if on_device else np.asarray(value)
        if not on_device:
            require_contiguous(source)
        axes = zip(source.shape[::-1], part.shape[::-1], strict=False)
        if source.ndim > part.ndim or any(given not in (1, room) for given, room in axes):
            raise BadValue(
                here(f"Can't assign shape {source.shape} to a part of shape {part.shape}")
            )
        copies.copy(self.gpu, part, source, stream or self.stream)
        if not (stream or self.stream):
            self.gpu.synchronize()

    __getitem__, __setitem__ = getitem, setitem

    def _no_arithmetic(self, *other: Any) -> NoReturn:
        raise BadType(here("A device array has no arithmetic of its own", _FETCH))

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = _no_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __lt__ = __gt__ = _no_arithmetic

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise Missing(here(f"A device array has no `.{name}`", _FETCH))

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def reshape(self, *shape: Any, order: str = "C") -> "DeviceNDArray":
        shape = tuple(shape[0]) if len(shape) == 1 and np.iterable(shape[0]) else shape
        if shape == self.shape:
            return self.view_of(self.elements())
        if self.layout == "A":
            raise Unsupported(here("Reshaping a non-contiguous device array requires copying"))
        # As in Numba, the bytes stay where they are, whatever order they were in.
        flat = self.elements().ravel("K")
        try:
            return self.view_of(flat.reshape(shape, order=self.layout if order == "A" else order))  # type: ignore[call-overload]
        except ValueError as error:
            raise BadValue(here(f"On this device array, {error}")) from None

    def ravel(self, order: str = "C", stream: Any = 0) -> "DeviceNDArray":
        if self.ndim <= 1:
            return self.view_of(self.elements())
        if not any(is_packed(self, each) for each in ("CF" if order == "A" else order)):
            raise Unsupported(here("Flattening this device array in this order requires copying"))
        return self.view_of(self.elements().ravel("K"))

    def squeeze(self, axis: Any = None, stream: Any = 0) -> "DeviceNDArray":
        if axis is None and 1 not in self.shape:
            return self
        try:
            return self.view_of(self.elements().squeeze(axis))
        except ValueError as error:
            raise BadValue(here(f"On this device array, {error}")) from None

    def view(self, dtype: Any) -> "DeviceNDArray":
        if np.dtype(dtype).itemsize != self.dtype.itemsize and not self.is_c_contiguous():
            raise BadValue(
                here("To change to a dtype of a different size, the array must be C-contiguous")
            )
        try:
            return self.view_of(self.elements().view(dtype))
        except ValueError as error:
            raise BadValue(here(str(error))) from None

    def transpose(self, axes: Any = None) -> "DeviceNDArray":
        """A new array, as in Numba, where a kernel does this."""
        if axes and tuple(axes) == tuple(range(self.ndim)):
            return self
        if self.ndim != 2:
            raise Unsupported(here("Only a 2-D device array can be transposed"))
        if axes is not None and set(axes) != {0, 1}:
            raise BadValue(here(f"These are not the array's axes: {axes!r}"))
        result = empty(self.gpu, self.shape[::-1], self.dtype)
        copies.copy(self.gpu, result, self.view_of(self.elements().T), self.stream)
        return result

    T = property(transpose)

    def split(self, section: int, stream: Any = 0) -> Iterator["DeviceNDArray"]:
        if self.ndim != 1 or not self.is_c_contiguous():
            raise BadValue(here("Only a contiguous 1-D device array can be split"))
        return (self[start : start + section] for start in range(0, self.size, section))


def parse_layout(
    shape: Any, dtype: Any, strides: Any = None, order: str = "C"
) -> tuple[Axes, Axes, np.dtype]:
    shape = as_shape(shape)
    try:
        dtype = np.dtype(dtype)
    except TypeError:
        raise BadType(here(f"{dtype!r} is not a NumPy dtype, such as np.float32")) from None
    if strides is None:
        strides = packed_strides(shape, dtype.itemsize, order)
    strides = tuple(strides) if np.iterable(strides) else (strides,)
    if len(strides) != len(shape):
        raise BadValue(here(f"The strides {strides} do not match the shape {shape}"))
    return shape, strides, dtype


def layout_like(ary: Any) -> tuple[Axes, np.dtype, list[int]]:
    """The shape, dtype and strides of a packed array with its axes in the order of `ary`'s."""
    if not hasattr(ary, "strides"):
        raise BadType(here(f"This takes an array as its model, not a {type(ary).__name__}"))
    slowest_first = sorted(range(ary.ndim), key=lambda axis: -abs(ary.strides[axis]))
    if is_packed(ary, "C"):
        slowest_first.sort()
    packed = packed_strides(tuple(ary.shape[axis] for axis in slowest_first), ary.dtype.itemsize)
    return ary.shape, ary.dtype, [packed[slowest_first.index(axis)] for axis in range(ary.ndim)]


def empty(gpu: VirtualGPU, *layout: Any, stream: Any = 0) -> DeviceNDArray:
    return DeviceNDArray(gpu, *parse_layout(*layout), stream=stream)


def on_card(gpu: VirtualGPU, value: Any, sync: bool = True) -> DeviceNDArray | None:
    """`value` as an array that kernels reach with no copy, if it is one."""
    if isinstance(value, DeviceNDArray):
        return value
    if hasattr(type(value), "on_card"):
        return value.on_card(gpu)
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else from_interface(gpu, interface, sync)


def from_interface(gpu: VirtualGPU, interface: dict[str, Any], sync: bool = True) -> DeviceNDArray:
    """The array that a `__cuda_array_interface__` describes, which must lie on this card."""
    if interface.get("mask") is not None:
        raise Unsupported(here("Masked arrays are not supported"))
    shape, strides, dtype = parse_layout(
        interface["shape"], interface["typestr"], interface.get("strides")
    )
    if 0 in shape:
        return DeviceNDArray(gpu, shape, strides, dtype)
    low, high = span(shape, strides, dtype.itemsize)
    if dtype.hasobject or not (found := gpu.memory.find(interface["data"][0] + low, high - low)):
        advice = "Make the array inside the `with device(...)` block, or copy it to the host first."
        raise BadType(here("This array is on the real GPU, and a virtual card is in use", advice))
    stream = gpu.schedule.stream_numbered(interface.get("stream"))
    if stream and sync and numba.config.CUDA_ARRAY_INTERFACE_SYNC:
        stream.synchronize()
    return DeviceNDArray(gpu, shape, strides, dtype, found[0], found[1] - low, stream)


def upload(gpu: VirtualGPU, host: Any, copy: bool = True, stream: Any = 0) -> DeviceNDArray:
    try:
        host = np.asarray(host)
    except ValueError as error:
        raise BadValue(here("This is not a rectangular array", str(error))) from None
    require_contiguous(host)
    strides = tuple(abs(s) if n == 1 else s for n, s in zip(host.shape, host.strides, strict=True))
    array = DeviceNDArray(gpu, host.shape, strides, host.dtype, stream=stream)
    if copy:
        array.copy_to_device(host)
    return array
