"""The manual's samples and tables are what the product prints. --update-golden writes them."""

import json
import re

import pytest

from harness import ROOT, ranktrace

GUIDE = sorted(ROOT.glob("docs/guide/*.md"))
GENERATED = [
    ROOT / "README.md",
    *GUIDE,
    *(ROOT / f"docs/reference/{name}.md" for name in ("commands", "settings", "json")),
]


def sample(found):
    lines = (ROOT / found["case"] / "report.txt").read_text().splitlines(keepends=True)
    shown = [line for line in lines if found["part"] == "report" or line.startswith("[ranktrace]")]
    return f"{found['mark']}```\n{''.join(shown)}```"


def commands():
    listed = ranktrace("--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    rows = [line.split(maxsplit=1) for line in listed.splitlines()]
    return ["Command", "Use it to"], [(f"`{name}`", f"{text}.") for name, text in rows]


def settings():
    form = r"(?m)^  (RANKTRACE_\w+)(?: \(default (.*)\))?\n +(.*)"
    rows = re.findall(form, ranktrace("--help").stdout)
    return ["Variable", "Default", "Meaning"], [(f"`{name}`", *rest) for name, *rest in rows]


def fields():
    schema = json.loads((ROOT / "api/schema/report.schema.json").read_text())
    outer = schema["properties"]
    verdict = outer["verdict"]
    if "$ref" in verdict:
        verdict = schema["$defs"][verdict["$ref"].rpartition("/")[2]]
    both = outer | {f"verdict.{name}": field for name, field in verdict["properties"].items()}
    return ["Field", "Meaning"], [(f"`{name}`", each["description"]) for name, each in both.items()]


def table(found):
    heading, rows = {"commands": commands, "settings": settings, "fields": fields}[found[1]]()
    assert len(rows) > 5
    lines = [f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows)]
    return f"<!-- {found[1]} -->\n{''.join(lines)}<!-- end -->"


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_what_is_generated_is_current(page, pytestconfig):
    marked = r"(?s)(?P<mark><!-- (?P<part>verdict|report) of (?P<case>\S+) -->\n)```\n.*?```"
    text, samples = re.subn(marked, sample, page.read_text())
    text, tables = re.subn(r"(?s)<!-- (\w+) -->\n\|.*?<!-- end -->", table, text)
    if pytestconfig.getoption("--update-golden"):
        page.write_text(text)
    assert samples + tables > 0
    assert page.read_text() == text
    assert text.count("```\n[rank") == samples, "a sample of output is not generated"


def test_the_guide_is_short():
    assert sum(len(page.read_text().split()) for page in GUIDE) < 4000
