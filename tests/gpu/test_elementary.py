"""exp, log, sin and cos of a float32, against NumPy's in float64."""

import numpy as np
import pytest
from inline import kernel

EDGES = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, 88.72283, 88.72284, -103.9, 2**40, 3e38]


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos"])
def test_results_are_rounded_rightly(name):
    random = np.random.default_rng(0)
    anything = random.integers(0, 1 << 32, 200_000, np.uint32).view(np.float32)
    near = [random.uniform(-110, 110, 200_000), np.arange(50_000) * np.pi / 2]
    x = np.concatenate([np.float32(EDGES), anything, *map(np.float32, near)])
    kernel("x, y", f"if i < x.size: y[i] = math.{name}(x[i])").forall(x.size)(
        x, y := np.zeros_like(x)
    )
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.float64)).astype(np.float32)
    numbers = ~np.isnan(expected)
    assert (np.isnan(y) != numbers).all()
    errors = np.abs(y.view(np.int32)[numbers].astype(int) - expected.view(np.int32)[numbers])
    assert errors.max() <= 1 and errors.mean() < 1e-4
