"""Turns what a kernel is called with into types for the compiler and words for the launch."""

import enum
import functools
import inspect
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numba
import numpy as np
from numba import types

from course.gpu import arrays, real
from course.gpu.arrays import DeviceNDArray
from course.gpu.compiler.types import KernelArray, KernelRecord, numpy_dtype
from course.gpu.context import VirtualGPU
from course.gpu.errors import BadType, TypingError, here

_SCALARS = (int, float, complex, np.number, np.bool_, np.datetime64, enum.Enum, type(None))


@functools.cache
def _array_type(dtype: np.dtype, ndim: int, layout: str) -> Any:
    element = numba.from_dtype(dtype)
    if element in (types.pyobject, types.float16):
        raise NotImplementedError
    return KernelArray(element, ndim, layout)


@dataclass(frozen=True, eq=False)
class ArgHint:
    """A host array, and which of the two copies around a launch it needs."""

    value: Any
    copies_in: ClassVar[bool] = True
    copies_out: ClassVar[bool] = True

    def on_real_gpu(self) -> Any:
        return getattr(real.cuda(), type(self).__name__)(self.value)


class In(ArgHint):
    copies_out = False


class Out(ArgHint):
    copies_in = False


class InOut(ArgHint):
    pass


def wrap_arg(value: Any, default: type[ArgHint] = InOut) -> ArgHint:
    return value if isinstance(value, ArgHint) else default(value)


class Words(NamedTuple):
    given: list[int]
    pattern: tuple[int, ...]  # the same, with each array's one of `allocations` for its address
    allocations: tuple[int, ...]  # for each array, the first that shares its memory


class Arguments:
    """The arguments of one launch. Host arrays among them go to the card, and come back."""

    def __init__(
        self, gpu: VirtualGPU, names: list[str], values: tuple[Any, ...], stream: Any = 0
    ) -> None:
        self.gpu, self.stream = gpu, stream
        self.in_host_memory = False
        self.tracker: Any = None  # reads the launch's events, if it may overlap other work
        self.arrays: list[DeviceNDArray] = []  # one for each argument region, in order
        self._returning: list[tuple[DeviceNDArray, np.ndarray]] = []
        placed = [self._place(name, value) for name, value in zip(names, values, strict=True)]
        self.types = tuple(kind for kind, _ in placed)
        self._values = [value for _, value in placed]

    def _place(self, name: str, value: Any) -> tuple[Any, Any]:
        if isinstance(value, DeviceNDArray):
            self.gpu.memory.place(value.allocation)
            if value.allocation.host_kind:
                self.in_host_memory = True
            return self._array(name, value), value
        if isinstance(value, _SCALARS):
            try:
                kind = numba.typeof(value)
                if isinstance(value, (enum.Enum, np.generic)):
                    _require_small(kind, value)
                return kind, value
            except (ValueError, NotImplementedError, numba.NumbaError) as error:
                raise TypingError(
                    here(f"A kernel cannot take this `{name}`", f"{error}.")
                ) from None
        if isinstance(value, tuple):
            items = [self._place(f"{name}[{at}]", item) for at, item in enumerate(value)]
            kind = types.BaseTuple.from_types([kind for kind, _ in items], type(value))
            return kind, [item for _, item in items]
        hint = wrap_arg(value)
        value = hint.value
        if (array := arrays.on_card(self.gpu, value)) is not None:
            return self._place(name, array)
        if isinstance(value, (np.ndarray, np.void)):
            array = arrays.upload(self.gpu, value, hint.copies_in, self.stream)
            if hint.copies_out and value.flags.writeable:
                self._returning.append((array, np.asarray(value)))
            return self._array(name, array), array
        advice = "A kernel takes arrays, numbers and tuples of them. Put a list in a NumPy array."
        raise TypingError(here(f"A kernel cannot take `{name}`, a {type(value).__name__}", advice))

    def _array(self, name: str, array: DeviceNDArray) -> Any:
        self.arrays.append(array)
        try:
            kind = _array_type(array.dtype, array.ndim, array.layout)
        except (NotImplementedError, numba.NumbaError):
            advice = (
                "Its elements are addresses of Python objects, which stay on the host. "
                "Put the numbers themselves in one array."
            ) * array.dtype.hasobject
            raise TypingError(
                here(f"A kernel cannot take `{name}`, an array of {array.dtype}", advice)
            ) from None
        return KernelRecord(kind.dtype) if array.dtype.names and not array.ndim else kind

    def words(self, kinds: tuple[Any, ...]) -> "Words":
        """What `compiler.entry` reads, with scalars converted to `kinds`."""
        words: list[int] = []
        bases: list[int] = []
        for kind, value in zip(kinds, self._values, strict=True):
            _append(words, bases, kind, value)
        owners = [array.allocation for array in self.arrays]
        allocations, pattern = tuple(map(owners.index, owners)), words.copy()
        for at, number in zip(bases, allocations, strict=True):
            pattern[at] = number
        return Words(words, tuple(pattern), allocations)

    def copy_back(self) -> None:
        for array, host in self._returning:
            array.copy_to_host(host)


def _require_small(kind: Any, value: Any) -> None:
    """A scalar travels in two words."""
    plain = getattr(kind, "dtype", kind)
    stored = np.asarray(getattr(value, "value", value))
    if stored.dtype.kind not in "biufcmM" or stored.nbytes > 16 or isinstance(plain, types.Tuple):
        raise ValueError("Its value is not a number")
    if stored.dtype == np.float16:
        raise ValueError("The virtual GPU does not support float16")


def _append(words: list[int], bases: list[int], kind: Any, value: Any) -> None:
    if isinstance(value, DeviceNDArray):
        value.allocation.data  # noqa: B018  (gives it pages)
        bases.append(len(words))
        words += (value.allocation.base, value.offset, *value.shape, *value.strides)
    elif isinstance(value, list):
        for each_kind, each in zip(kind, value, strict=True):
            _append(words, bases, each_kind, each)
    elif kind is types.int64 and type(value) is int and value < 1 << 63:
        words += (value, 0)
    elif value is not None:
        if isinstance(kind, types.EnumMember):
            kind, value = kind.dtype, value.value
        element = kind.dtype if isinstance(kind, types.UniTuple) else kind
        stored = np.asarray(value).astype(numpy_dtype(element)).tobytes()
        words += np.frombuffer(stored.ljust(16, b"\0"), np.int64).tolist()


def wrong_count(function: Any, names: list[str], given: int) -> BadType:
    if function.py_func.__code__.co_flags & inspect.CO_VARARGS:
        headline = f"A kernel cannot take *{names[-1]}, though a device function can"
        return BadType(here(headline, "Name each parameter, or pass one tuple."))
    takes = f"{len(names)} argument(s) ({', '.join(names)})"
    return BadType(here(f"{function.__name__} takes {takes}, and is given {given}"))
