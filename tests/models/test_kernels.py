"""The kernel cache, on a copy of the few files that it needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MODELS = Path(__file__).parent.parent.parent / "models"
FILES = {
    "__init__.py": "",
    "first.py": "LENGTH = 1.0\n",
    "second.py": "from intervalq.models.first import LENGTH\n",
    "third.py": """
from intervalq.models.kernels import kernel
from intervalq.models.second import LENGTH

@kernel
def length():
    return LENGTH
""",
}


@pytest.fixture
def install(tmp_path):
    folder = tmp_path / "intervalq" / "models"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for name in "kernels.py", "sources.py":
        shutil.copy(MODELS / name, folder)
    return folder


def run(install, **environment):
    """The kernel's value in a new process, and whether it came from the cache."""
    script = "from intervalq.models.third import length; print(length(), len(length.stats.cache_hits))"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        cwd=install.parent.parent,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    return done.stdout.split()


def test_a_constant_that_changes_two_imports_away_takes_effect(install):
    assert (run(install), run(install)) == (["1.0", "0"], ["1.0", "1"])
    old = set(install.rglob("*.nbc"))
    (install / "first.py").write_text("LENGTH = 2.0\n")
    assert run(install) == ["2.0", "0"]
    (new,) = install.rglob("*.nbc")
    assert new not in old  # A reader of the new index can never find the old code.


def test_kernels_run_where_no_cache_can_be_written(install):
    blocked = install / "__pycache__"
    blocked.touch()  # A file in a folder's place stops even the superuser.
    assert run(install, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["1.0", "0"]
