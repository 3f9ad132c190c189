"""Finds where an access out of bounds lands with checks off: wherever its address says."""

from course.gpu import layout
from course.gpu.workspace import Workspace


def lands(space: Workspace) -> bool:
    """False for an illegal address. If it is in another allocation, `answer` says where."""
    launch, memory = space.launch[0], space.gpu.memory
    number, offset = int(launch["region"]), int(launch["offset"])
    site, region = space.program.sites[launch["site"]], space.program.regions[number]
    if site.size == 0:  # Making a view touches nothing.
        return True
    if region.space != layout.GLOBAL:
        room = {
            layout.SHARED: space.shared_stride,
            layout.LOCAL: space.program.local_bytes,
            layout.CONSTANT: len(space.constants),
        }[region.space]
        return 0 <= offset <= room - site.size
    found = memory.find(memory.place(space.arrays[number].allocation) + offset, site.size)
    if found:
        allocation, at = found
        launch["answer"] = allocation.data[at:].ctypes.data
        if site.kind != layout.LOAD and not allocation.all_written:
            allocation.written[at // allocation.unit : -(-(at + site.size) // allocation.unit)] = 1
    return found is not None
