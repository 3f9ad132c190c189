import pytest

from course import device
from course.gpu import crew, launch, workspace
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


@pytest.fixture
def crews(monkeypatch):
    """Share even the smallest launch among three cores. Gives the helpers that joined in."""
    helpers, add = [], crew.Crew.add
    monkeypatch.setattr(crew.Crew, "add", lambda team, one: (helpers.append(one), add(team, one)))
    monkeypatch.setattr(crew, "CORES", 3)
    monkeypatch.setattr(workspace, "FIRST_BATCH_STEPS", 0)
    for name, steps in (("LOCKSTEP_AFTER_STEPS", 0), ("WORKER_STEPS", 1), ("RUN_STEPS", 3)):
        monkeypatch.setattr(launch, name, steps)
    return helpers
