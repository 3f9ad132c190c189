"""Looks up what an event names. `layout` has its bits."""

from typing import Any

from course.gpu import layout
from course.gpu.compiler.native import at, inlined
from course.gpu.layout import REGION, SITE


@inlined
def site_number(event: int) -> int:
    return event >> layout.SITE_SHIFT & layout.MAX_SITES - 1


@inlined
def site_of(launch: Any, event: int) -> Any:
    return at(launch.sites, site_number(event), SITE)


@inlined
def region_of(launch: Any, event: int) -> Any:
    return at(launch.regions, event >> layout.REGION_SHIFT & layout.MAX_REGIONS - 1, REGION)
