"""The source tree is what the manual says."""

import re

import pytest

from harness import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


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
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_includes_run_the_way_that_the_architecture_gives():
    uses = {}
    table = re.findall(r"(?m)^\| (`.*?) \| .* \| (.*) \|$", prose_of(ROOT / "docs/architecture.md"))
    for folders, used in table:
        # Each folder is listed after those that it uses, so there is no cycle.
        direct = set(used.split(", ")) - {"libc"}
        for folder in re.findall(r"`(\w+)/`", folders):
            uses[folder] = {folder}.union(*(uses[each] for each in direct))
    source = ROOT
    assert set(uses) == {path.name for path in source.iterdir() if path.is_dir()}
    for file in [*source.rglob("*.h"), *source.rglob("*.cpp")]:
        included = set(re.findall(r'#include "(\w+)/', file.read_text()))
        assert included <= uses[file.relative_to(source).parts[0]], file
