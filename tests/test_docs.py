"""The documentation's code runs, its links and paths exist, and its indexes are complete."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import xboost

pytestmark = pytest.mark.numpy_only

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]


def extract_code(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(extract_code, PAGES)), ids=lambda page: page.name)
def test_code_blocks_run_in_order(page, tmp_path):
    command = [sys.executable, "-c", extract_code(page)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_files_exist(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\(([^)#:]+)[)#]", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("page", [ROOT / "CONTRIBUTING.md", DOCS / "architecture.md"], ids=lambda p: p.name)
def test_source_paths_exist(page):
    paths = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", page.read_text("utf-8"))
    parents = ROOT, ROOT / "src" / "xboost", ROOT / "src" / "xboost" / "_backends"
    missing = {path for path in paths if not any((parent / path).exists() for parent in parents)}
    assert paths
    assert missing <= {"build/site"}


def test_api_reference_lists_every_public_name():
    expected = {*xboost.__all__, *(f"plot.{name}" for name in xboost.plot.__all__)} - {"plot"}
    listed = re.findall(r"^   ([\w.]+)$", (DOCS / "api.rst").read_text("utf-8"), re.MULTILINE)
    assert expected - set(listed) == set()
