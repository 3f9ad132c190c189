"""Turns a typed kernel into machine code."""

import ctypes
from typing import Any

import numpy as np

from course.gpu import layout, pages
from course.gpu.compiler import machine
from course.gpu.compiler.emitter import Unit
from course.gpu.compiler.entry import emit_step, emit_thread
from course.gpu.compiler.program import Code, Program, Site


def _site_table(sites: list[Site]) -> np.ndarray:
    ranks = np.argsort(sorted(range(len(sites)), key=lambda number: sites[number].position))
    names = layout.SITE.names or ()
    rows = [
        tuple(rank if name == "rank" else getattr(site, name) for name in names)
        for site, rank in zip(sites, ranks, strict=True)
    ]
    return np.array(rows, layout.SITE)


def _frame_bytes(step: int) -> int:
    launch = np.zeros(1, layout.LAUNCH)
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(step)(pages.address(launch), 0, 1)
    return layout.round_up(int(launch["frame_bytes"][0]), 16)


def link(typed: Any, debug: bool) -> Program:
    program = Program(typed.ir.func_id.func_name, typed.parameters, typed, debug)
    unit = Unit(program, machine.new_module(), debug)
    emit_step(unit, emit_thread(unit, typed))
    unit.aliases.settle(program.regions)
    unit.steering.settle(unit.aliases, program.regions)
    program.is_steered = any(region.steers for region in program.regions)
    banked = {n for variable in unit.in_constant_bank for n in unit.aliases.regions(variable)}
    program.declared_constant_bytes = sum(program.regions[number].size for number in banked)
    engine = machine.load(machine.assemble(unit.module, unit.libraries))
    step = engine.get_function_address("step")
    program.code = Code(engine, step, _frame_bytes(step) if program.suspends else 0)
    program.site_table = _site_table(program.sites)
    program.kinds = frozenset(site.kind for site in program.sites)
    return program
