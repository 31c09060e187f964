"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphrt
import node_reference
from graphrt.cli import main
from support import ROOT, SHARED, needs_shared, published

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_examples(page, languages):
    """In order. A block marked `py` is a fragment, and is not run."""
    blocks, names = (
        re.findall(rf"```({languages})\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S),
        {"__name__": __name__},
    )
    for language, code in blocks:
        if language == "sh":
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, env=os.environ | {"PATH": path})
        else:
            exec(compile(code, page, "exec", dont_inherit=True), names)
    assert any("assert" in code for _, code in blocks)


@pytest.mark.parametrize(
    "page", [page.name for page in PAGES if "```python" in page.read_text() and page.parent != ROOT]
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page == "opencv.md":
        if needs_shared.args[0]:
            pytest.skip(needs_shared.kwargs["reason"])
        network = published("yuface_ssd_v1")[0]
        shutil.copy(network, "deploy.prototxt")
        shutil.copy(network.with_suffix(".caffemodel"), "net.caffemodel")
        shutil.copy(SHARED / "pictures/astronaut.png", "photo.png")
    run_examples(page, "python|sh" if page == "tutorial.md" else "python")


@pytest.mark.parametrize("page", PAGES[:1] + sorted((ROOT / "docs").glob("*.md")), ids=lambda page: page.name)
def test_commands_on_files_that_users_bring_at_least_parse(page):
    blocks = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
    for line in re.findall(r"(?:^|/)graphrt ([^|>#&\n]*)", blocks, re.M):
        name, *arguments = shlex.split(line)
        assert main.commands[name].make_context(name, arguments).command.name == name


def test_the_tutorial_shows_the_example_as_it_is():
    shown = re.findall(r"<!-- (\S+) -->\n```py\n(.*?)```", (ROOT / "docs/backends.md").read_text(), re.S)
    assert len(shown) == 4
    assert [path for path, code in shown if (ROOT / path).read_text() != code] == []


def test_the_graph_in_the_readme_runs(capsys):
    """Its map of 4 x 4 cells has 9 anchors a cell, and none of them is moved."""
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    names = {}
    exec(compile(code, "README.md", "exec"), names)
    assert "'boxes'" in capsys.readouterr().out
    inputs = {"scores": np.ones((1, 18, 4, 4)), "deltas": np.zeros((1, 36, 4, 4)), "im_info": [[64, 64, 1]]}
    # All score the same, so the first anchor leads: (-84, -40, 100, 56), clipped to the picture's last pixel.
    assert names["model"].run(inputs)["boxes"][0].tolist() == [0, 0, 0, 63, 56]


@needs_shared
def test_the_detector_file_example_finds_the_codes(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/graph-files.md").read_text(), re.S)
    (tmp_path / "ssd.yaml").write_text(next(block for block in blocks if "network:" in block))
    detector = graphrt.Detector(tmp_path / "ssd.yaml", SHARED / "models/wechat_qr_ssd")
    assert detector("sample:qr_scene.png").labels == ("qr_code",) * 3


def test_the_graph_file_example_loads(tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/graph-files.md").read_text(), re.S)[1]
    (tmp_path / "g.yaml").write_text(text)
    assert list(graphrt.load(tmp_path / "g.yaml").outputs) == ["boxes", "roi_scores", "counts"]


def prose(page):
    """The page without its blocks of code, in which `#` starts a comment and not a heading."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """As GitHub makes them of the headings: in lower case, without punctuation, and with hyphens for spaces."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links(page):
    dead = []
    for link in re.findall(r"\]\(([^):]+)\)", prose(page)):  # Those with a colon are addresses.
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            dead.append(link)
    return dead


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    assert dead_links(page) == []


def test_a_link_to_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## The input's `size`\n\n```sh\n# comment\n```\n")
    links = ["#top", "other.md", "other.md#the-inputs-size", "#bottom", "other.md#comment", "missing.md"]
    (tmp_path / "page.md").write_text("# Top\n\n" + " ".join(f"[text]({link})" for link in links))
    assert dead_links(tmp_path / "page.md") == ["#bottom", "other.md#comment", "missing.md"]


def test_the_readme_lists_every_page():
    linked = re.findall(r"\]\(docs/([^)#]+)", (ROOT / "README.md").read_text())
    assert [page.name for page in (ROOT / "docs").glob("*.md") if page.name not in linked] == []


def test_the_node_reference_is_up_to_date():
    written = {path.name: path.read_text() for path in (ROOT / "docs/nodes").iterdir()}
    assert written == node_reference.pages(), "run tools/regenerate.py"
