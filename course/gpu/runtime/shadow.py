"""Remembers one stamp for each cell of memory, compactly.

A *plane* holds a stamp (who, when and where; see `ordering`) or zero for each cell. Neighbouring
cells are mostly touched in order, by neighbouring threads, so sixteen cells are kept as one
arithmetic run. Only cells that break the pattern get a word each, taken from a pool.
"""

from typing import Any

import numpy as np

from course.gpu.compiler.native import address_of, at, call_python, clear, inlined, outlined, words

# A region's planes. There are two each for readers and for atomic updaters.
# A twin stored the same value as the writer, as did each thread from FIRST_TWIN up to it.
WRITER, TWIN, FIRST_TWIN, READER, UPDATER, PLANES = 0, 1, 2, 3, 5, 7
RUN_CELLS = 16
# Cell `first + k` holds `base + k // width * step`, for k below `count`.
RUN = np.dtype(
    [
        ("base", np.int64),
        ("step", np.int32),
        ("first", np.int8),
        ("count", np.int8),
        ("width", np.int8),
    ],
    align=True,
)
LISTED = -1  # as `count`: `base` is the address of a word for each cell


@inlined
def take(state: Any, size: int) -> int:
    """The address of `size` zeroed bytes that last as long as the launch."""
    if state.pool + size > state.pool_end:
        call_python(state.refill)
    state.pool += size
    return state.pool - size


@inlined
def along(run: Any, k: int) -> int:
    return run.base + (k if run.width == 1 else k // run.width) * run.step


@inlined
def recall(plane: int, cell: int) -> int:
    run = at(plane, cell >> 4, RUN)
    if run.count == LISTED:
        return words(run.base)[cell & 15]
    k = (cell & 15) - run.first
    return along(run, k) if 0 <= k < run.count else 0


@inlined
def word_of(plane: int, cell: int) -> int:
    """The address of a cell's own word, or of its run if it has none."""
    run = at(plane, cell >> 4, RUN)
    return run.base + 8 * (cell & 15) if run.count == LISTED else address_of(run)


@outlined
def break_up(state: Any, run: Any) -> None:
    listed = state.spare or take(state, 8 * RUN_CELLS)
    state.spare = words(listed)[0]
    clear(listed, 8 * RUN_CELLS)
    for k in range(run.count):
        words(listed)[run.first + k] = along(run, k)
    run.base, run.count = listed, LISTED


@inlined
def unlist(state: Any, run: Any) -> None:
    words(run.base)[0], state.spare, run.count = state.spare, run.base, 0


@outlined
def tidy(state: Any, run: Any) -> None:
    """Cells filled out of order, as by lanes that each own several, may still end up as a run."""
    listed, width = words(run.base), 1
    base = listed[0]
    while width < RUN_CELLS - 1 and listed[width] == base:
        width += 1
    step = listed[width] - base
    for k in range(RUN_CELLS):
        if listed[k] != base + k // width * step or abs(step) >= 1 << 31:
            return
    unlist(state, run)
    run.base, run.step, run.first, run.count, run.width = base, step, 0, RUN_CELLS, width


@inlined
def note(state: Any, plane: int, cell: int, stamp: int, lasting: bool) -> None:
    """`lasting` is false for shared memory, whose few cells are overwritten too often to tidy."""
    run = at(plane, cell >> 4, RUN)
    if run.count != LISTED:
        k = (cell & 15) - run.first
        if run.count == 0:
            run.base, run.step, run.first, run.count, run.width = stamp, 0, cell & 15, 1, 1
            return
        if k == run.count and along(run, k) == stamp:
            run.count += 1
            return
        if k == run.count and run.step == 0 and abs(stamp - run.base) < 1 << 31:
            run.step, run.width, run.count = stamp - run.base, k, k + 1
            return
        break_up(state, run)
    words(run.base)[cell & 15] = stamp
    if lasting and cell & 15 == RUN_CELLS - 1:
        tidy(state, run)


@inlined
def note_run(state: Any, plane: int, cell: int, count: int, stamp: int, step: int) -> None:
    """Note evenly spaced stamps for `count` cells that lie in one run."""
    run, first = at(plane, cell >> 4, RUN), cell & 15
    if run.count == LISTED and count == RUN_CELLS:
        unlist(state, run)
    if run.count != LISTED:
        if run.count == 0 or (first <= run.first and run.first + run.count <= first + count):
            run.base, run.step, run.first, run.count, run.width = stamp, step, first, count, 1
            return
        follows = first == run.first + run.count and run.width == 1 and run.step == step
        if follows and along(run, run.count) == stamp:
            run.count += count
            return
        break_up(state, run)
    for k in range(count):
        words(run.base)[first + k] = stamp + k * step
