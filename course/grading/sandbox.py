"""The command and environment that confine a submission, with bubblewrap."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from course.grading.jobs import PACKAGE

SCRATCH = "/scratch"
SCRATCH_BYTES = 256 * 10**6
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_SETTINGS = ("/etc/ld.so.cache", "/etc/alternatives", "/etc/fonts", "/etc/localtime")


@dataclass(frozen=True)
class Sandbox:
    command: tuple[str, ...] = ()  # goes before the program's own; empty if there is no sandbox
    why_not: str = ""


def make_sandbox(readable: Iterable[Path], hidden: Iterable[Path]) -> Sandbox:
    """A sandbox that shows the system's programs, Python, the course's package and `readable`."""
    if not (bwrap := shutil.which("bwrap")):
        return Sandbox(why_not="bubblewrap (the `bwrap` command) is not installed")
    command = [bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    command += ["--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    for folder in ("/dev/shm", SCRATCH):
        command += ["--size", str(SCRATCH_BYTES), "--tmpfs", folder]
    command += _mounts({*_installation(), *readable}, {PACKAGE.parent, Path.home(), *hidden})
    command += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", SCRATCH, "--"]
    trial = subprocess.run(
        [*command, sys.executable, "-c", "import course, psutil"],
        env=environment(SCRATCH),
        capture_output=True,
        text=True,
    )
    if trial.returncode:
        said = trial.stderr.strip().rpartition("\n")[2]
        return Sandbox(why_not=f"bubblewrap (0.8 or newer) cannot make a sandbox here ({said})")
    return Sandbox(tuple(command))


def environment(scratch: str) -> dict[str, str]:
    """None of the instructor's variables, which may hold secrets, or choose a real GPU."""
    kept = ("SYSTEMROOT", "LD_LIBRARY_PATH")  # Some Pythons cannot start without these.
    # The standard library goes first, as it does outside.
    path = dict.fromkeys([Path(os.__file__).parent, PACKAGE.parent, *_site_folders()])
    return {
        **{name: os.environ[name] for name in kept if name in os.environ},
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), scratch),
        # Idle threads of a numerical library spin, and would be counted as the student's time.
        **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")},
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "NUMBA_CACHE_DIR": os.path.join(scratch, "numba"),
        "COURSE_DEVICE": "h100",
    }


def _site_folders() -> list[Path]:
    """Not the rest of `sys.path`, which may hold the checkout or the working folder."""
    return [path for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]


def _installation() -> set[Path]:
    """Not a whole prefix or checkout: a project may have been made its own virtual environment."""
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).resolve().parents[1]}
    parts = ("bin", "lib", "lib64", "pyvenv.cfg")
    python = {prefix / part for prefix in prefixes for part in parts}
    return {*map(Path, _SYSTEM + _SETTINGS), *python, *_site_folders(), PACKAGE}


def _mounts(shown: set[Path], hidden: set[Path]) -> list[str]:
    """Outer paths first: what is hidden may lie in what is shown, and hold some of it in turn."""
    shown = {path for path in shown if path.exists()}
    covers = {
        folder / secret.resolve().relative_to(folder.resolve())
        for secret in hidden
        for folder in shown
        if secret.exists() and folder.resolve() in secret.resolve().parents
    } - shown
    words, afterwards = [], []
    visible: dict[Path, bool] = {}
    for path in sorted(shown | covers):
        in_view = next((visible[parent] for parent in path.parents if parent in visible), False)
        visible[path] = path in shown
        if path in shown and not in_view:
            words += ["--ro-bind", str(path), str(path)]
        elif path in covers and in_view and path.is_dir():
            words += ["--tmpfs", str(path)]
            afterwards += ["--remount-ro", str(path)]
        elif path in covers and in_view:
            words += ["--ro-bind", os.devnull, str(path)]
    return words + afterwards
