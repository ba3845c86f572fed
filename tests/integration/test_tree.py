"""The source tree is what the manual says."""

import re

import pytest

from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")]


def prose_of(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\(docs/\w+/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*/*.md")}


def folders_and_what_they_use():
    uses = {}
    table = r"(?m)^\| `(\w+)/` \| .* \| (.*) \|$"
    for folder, used in re.findall(table, prose_of(ROOT / "docs/internals/architecture.md")):
        # Each folder is listed after those that it uses, so there is no cycle.
        uses[folder] = {folder}.union(*(uses[each] for each in set(used.split(", ")) - {"libc"}))
    return uses


def test_includes_run_the_way_that_the_architecture_gives():
    uses = folders_and_what_they_use()
    with_code = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")} | {"api"}
    assert set(uses) == with_code
    for folder, allowed in uses.items():
        for file in [*(ROOT / folder).rglob("*.h"), *(ROOT / folder).rglob("*.cpp")]:
            assert set(re.findall(r'#include "(\w+)/', file.read_text())) <= allowed, file


def test_the_layers_of_the_analysis_run_one_way():
    layers = re.findall(
        r"(?m)^\| `analysis/(\w+)/` \|", prose_of(ROOT / "docs/internals/architecture.md")
    )
    assert set(layers) == {path.name for path in (ROOT / "analysis").iterdir() if path.is_dir()}
    for index, layer in enumerate(layers):
        for file in (ROOT / "analysis" / layer).rglob("*.*"):
            included = re.findall(r'#include "analysis/(\w+)/', file.read_text())
            assert set(included) <= set(layers[: index + 1]), file


@pytest.mark.parametrize(
    "page", ["architecture.md", "testing.md", "gpu-check.md", "performance.md"]
)
def test_every_path_that_a_page_names_exists(page):
    folders = "|".join([*folders_and_what_they_use(), "tests", "scripts"])
    paths = re.findall(rf"`((?:{folders})/[\w./*-]*)`", prose_of(ROOT / "docs/internals" / page))
    assert paths
    assert [path for path in paths if not list(ROOT.glob(path.rstrip("/")))] == []


def test_every_reason_for_a_gap_is_explained():
    source = (ROOT / "analysis/model/gap.h").read_text()
    reasons = re.findall(r'"(\w+)"', source[source.index("kNames") :])
    assert len(reasons) > 10
    manual = (ROOT / "docs/reference/verdicts.md").read_text()
    assert [reason for reason in reasons if f"| `{reason}` |" not in manual] == []
