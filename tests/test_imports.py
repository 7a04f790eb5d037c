"""The direction of imports between the packages, and what the light ones must not load."""

import ast
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["data", "models", "controllers", "synthesis", "identification", "onboard", "simulation", "cli"]
NOT_ONBOARD = {"intervalq.synthesis", "dask", "distributed", "dask_jobqueue", "matplotlib"}
READERS = {f"intervalq.models.{name}" for name in ("aircraft", "fleet", "files.toml_input", "files.csv_input")}


def imports(path):
    """Each top-level package, or each of ours, that a file imports anywhere in it."""
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    return {".".join(name.split(".")[: 2 if name.startswith("intervalq.") else 1]) for name in names}


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_up_the_layers(layer):
    forbidden = {f"intervalq.{later}" for later in LAYERS[LAYERS.index(layer) + 1 :]}
    if layer in ("identification", "onboard"):
        forbidden |= NOT_ONBOARD
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    files = [path for path in files if path.name != "workshop.py"]  # Its own process loads the learner.
    assert {str(path): found for path in files if (found := imports(path) & forbidden)} == {}


@pytest.mark.parametrize(
    ("module", "slow"),
    [
        ("intervalq.cli.main", {"numpy", "h5py", "numba", "distributed", "pydantic", "matplotlib"}),
        ("intervalq.controllers.database", {"scipy", "numba", "distributed"}),
        ("intervalq", {"numpy", "typer", "intervalq.models"}),
        ("intervalq.onboard.autopilot", {"pydantic", "jsbsim", "distributed", "intervalq.synthesis", *READERS}),
        ("intervalq.synthesis.scenario", {"pydantic", "distributed", *READERS}),
        ("intervalq.onboard.selector", {"filterpy", "distributed", "matplotlib"}),
    ],
)
def test_a_light_module_loads_no_slow_library(module, slow):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded
    assert slow.isdisjoint(loaded)


def test_the_one_import_gives_each_name_from_its_real_home():
    import intervalq

    assert len(intervalq.__all__) == 23
    for name in intervalq.__all__:
        assert getattr(intervalq, name).__name__ == name


def test_no_two_classes_share_a_name():
    files = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]
    nodes = (node for path in files for node in ast.parse(path.read_text(encoding="utf-8")).body)
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []
