import pytest

from course import device
from course.gpu import launch
from course.gpu.workspace import Workspace


@pytest.fixture(autouse=True)
def gpu():
    """Each test gets a fresh virtual H100, even on a machine with a real GPU."""
    with device("h100") as card:
        yield card


@pytest.fixture
def lockstep(monkeypatch):
    """Run even the smallest launch in groups. Gives the names of the kernels that did."""
    ran, run_in_groups = [], Workspace.run_in_groups

    def at_once(space, *code):
        ran.append(space.program.name)
        space.launch["sample_room"] = 0
        run_in_groups(space, *code)

    monkeypatch.setattr(launch, "LOCKSTEP_AFTER_STEPS", 0)
    monkeypatch.setattr(Workspace, "run_in_groups", at_once)
    return ran
