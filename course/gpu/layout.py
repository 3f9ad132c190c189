"""The records and event words that compiled kernels, the scheduler and the readers share.

A running thread appends one 64-bit *event* for each access that some reader wants to hear of:

    bit 62: flag (the store changed memory, the read found nothing written, or the branch was taken)
    bits 48-61: site    bits 38-47: region    bits 0-37: byte offset in the region

A *site* is a place in the kernel's code, and a *region* is an array that the kernel can reach.
The scheduler appends a *turn* whenever it starts or resumes a thread, or releases a barrier.

A *group* is 8, 16 or 32 threads that run in lockstep. In its turns an access leaves three words:
the event of the first lane that made it; those lanes' mask, with the mask of the flagged
lanes in the upper half; and the bytes from one lane's offset to the next one's, shifted left by
ten bits to make room for the number of the group's first thread. Groups of one block that run one
after another share a turn.
"""

import numpy as np


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def record(names: str) -> np.dtype:
    """A record of 64-bit integers. Fields that point somewhere hold plain addresses."""
    return np.dtype([(name, np.int64) for name in names.split()], align=True)


WARP_SIZE = 32
SECTOR_BYTES = 32

REGION_SHIFT, SITE_SHIFT, FLAG_SHIFT = 38, 48, 62
MAX_REGIONS = 1 << (SITE_SHIFT - REGION_SHIFT)
MAX_SITES = 1 << (FLAG_SHIFT - SITE_SHIFT)
OFFSET_MASK = (1 << REGION_SHIFT) - 1
GROUP_EVENT_BYTES = 24

# What happens at a site. The accesses come first, then what the sanitizer also reads.
LOAD, STORE, ATOMIC, EXCHANGE, FENCE, BLOCK_FENCE = range(6)
DECLARE, LOOP, BARRIER, WARP_WAIT, GRID_WAIT, SLEEP, SILENT = range(6, 13)
BRANCH, WORK = 13, 14  # These two are not steps.
# A launch's `detail`: what leaves events. The counters need it all, of the warps that they sample.
HEARD_ONLY, EVERY_STEP, SAMPLED = range(3)
SITE = record("kind size rank instructions doubles specials addressing merges unrolled quiet")

GLOBAL, SHARED, LOCAL, CONSTANT = range(4)
REGION = record("space stride shift marks planes plane_bytes first_cell used settled watch")
# The bits of a region's `watch`: its accesses leave events; its reads check the marks of what is
# written; its stores set those marks.
HEARD, VERIFIED, MARKED = 1, 2, 4

# Why a thread handed control back.
EXITED, AT_BARRIER, AT_WARP, AT_GRID, POLLING, STALLED, HUNG, FAILED = range(8)
# What the lanes of a warp do once all have arrived.
SYNC, SHUFFLE, BALLOT, MATCH, ACTIVE = range(5)
THREAD = record("reason site operation mask value lane result stalled_at")

# What a turn records.
RUN, RESUME, GROUP, BLOCK_START, BLOCK_SYNC, WARP_SYNC, GRID_SYNC, BLOCK_END = range(8)
TURN = np.dtype(
    [
        ("cursor", np.int64),
        ("steps", np.int64),  # of the launch so far
        ("block", np.int64),  # for WARP_SYNC, the lanes' mask
        ("path", np.int64),  # for GROUP, the steps of its longest group
        ("slot", np.int32),
        ("thread", np.int16),
        ("kind", np.int8),
        ("detailed", np.int8),
    ],
    align=True,
)

# What compiled code asks of Python.
DRAIN, STRAY, PRINT, RAISE = range(4)
SCRATCH_WORDS = 72

# The regions follow this record in memory.
LAUNCH = record(
    # Read by the kernel as it runs.
    "cursor steps detail bare cursor_limit step_limit "
    "thread thread_index block_index shared local changes reason "
    "block_dim_x block_dim_y block_dim_z grid_dim_x grid_dim_y grid_dim_z "
    "arguments global_regions constants dynamic_start dynamic_shared checks regions "
    "group_first group_stop group_threads votes turn spare "
    # A request to Python and its answer.
    "service request site region offset scratch answer "
    # The scheduler's own.
    "step frame_bytes frames group_step group_frame_bytes group_frames group_width "
    "threads warps slots free_slots thread_indices "
    "slot_count block_threads blocks shared_pool shared_stride shared_marks shared_cells "
    "local_pool local_stride local_room local_bytes usual_detail unwatched "
    "queue next_block stop_block last_admitted is_helper after_gap slot blocks_done at_grid "
    "sample_every next_sample sample_room sample_stop sampled_steps sampled_warps "
    # The batch that the readers see.
    "events turns turn_count turn_limit sites site_count"
)
INDEX = record("x y z linear")
