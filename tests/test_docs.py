"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {
    str(page.relative_to(ROOT)): page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", sorted(page for page, text in PAGES.items() if EXAMPLE.search(text)))
def test_a_page_s_examples_run_as_one_script_in_an_empty_folder(page, tmp_path):
    script = ""
    for example in EXAMPLE.finditer(PAGES[page]):  # Blank lines keep a traceback's line numbers those of the page.
        script += "\n" * (PAGES[page].count("\n", 0, example.start(1)) - script.count("\n")) + example[1]
    (tmp_path / "example.py").write_text(script, encoding="utf-8")
    run = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_page_s_links_exist(page):
    prose = re.sub(r"```.*?```|`.*?`", "", PAGES[page], flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
