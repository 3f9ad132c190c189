"""A student's first minutes, in JupyterLab in a real browser."""

import re

import pytest

pytest.importorskip("playwright.sync_api")

from browser import ANSWER, CHROMIUM, command, first_page, output, run_cell, see  # noqa: E402

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")

ENDLESS = """\
@cuda.jit
def endless(out):
    for _ in range(10_000):
        cuda.atomic.add(out, 0, 1)

state = cuda.to_device(np.array([0]))
endless[2_000_000_000, 1](state)  # scratch"""
PICTURE = """\
from course import device, pictures

with device(record=True) as gpu:
    double_each[3, 4](np.ones(20), np.ones(20))
pictures.touches(gpu)  # scratch"""
HELD = """\
from course import memory_info

del state
with device():
    fresh = memory_info().free
print("held:", fresh - memory_info().free, "bytes")"""


def test_fail_read_a_hint_mend_pass_interrupt_and_draw(tmp_path):
    with first_page(tmp_path) as page:
        run_cell(page, "describe_device()")
        run_cell(page, "def double_each")
        run_cell(page, "check(double_each)")
        see(page, "not attempted yet")

        run_cell(page, "def double_each", ANSWER.format(""))
        run_cell(page, "check(double_each)")
        see(page, "Likely mistake: missing guard")
        image = output(page).get_by_alt_text("past the end of")
        page.wait_for_function("image => image.naturalWidth > 0", arg=image.element_handle())
        run_cell(page, "hint(double_each)")
        see(page, "Hint 1 of 3")

        run_cell(page, "add_ten[1, 8]", ENDLESS)
        see(page, re.compile(r"endless: [\d,]+ of 2,000,000,000 blocks done"))
        page.locator('[data-command="notebook:interrupt-kernel"]').first.click()
        see(page, "KeyboardInterrupt")
        assert "blocks done" not in output(page).inner_text()

        run_cell(page, "def double_each", ANSWER.format("if i < out.size:\n        "))
        run_cell(page, "check(double_each)")
        see(page, "passed all 4 cases")
        run_cell(page, "show_progress()")
        see(page, "1 of 1")

        command(page, "apputils:change-theme", theme="JupyterLab Dark")
        page.locator("body[data-jp-theme-light=false]").wait_for(state="attached")
        run_cell(page, "# scratch", PICTURE)
        output(page).get_by_alt_text("8 of 20 elements of out are never written").wait_for()
        assert output(page).locator("img").count() == 1
        page.screenshot(path=tmp_path / "dark.png")
        run_cell(page, "# scratch", HELD)
        see(page, "held: 0 bytes")
