"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

import graphrt
import node_reference
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", ["python.md", "backends.md", "npu-tails.md"])
def test_python_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))
    assert "assert" in code
    exec(compile(code, page, "exec", dont_inherit=True), {"__name__": __name__})


def test_the_tutorial_shows_the_example_as_it_is():
    shown = re.findall(r"<!-- (\S+) -->\n```py\n(.*?)```", (ROOT / "docs/backends.md").read_text(), re.S)
    assert len(shown) == 3
    assert [path for path, code in shown if (ROOT / path).read_text() != code] == []


def test_the_graph_file_example_loads(tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/graph-files.md").read_text(), re.S)[1]
    (tmp_path / "g.yaml").write_text(text)
    assert list(graphrt.load(tmp_path / "g.yaml").outputs) == ["boxes", "roi_scores", "counts"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_node_reference_is_up_to_date():
    written = {path.name: path.read_text() for path in (ROOT / "docs/nodes").iterdir()}
    assert written == node_reference.pages(), "run tools/node_reference.py"
