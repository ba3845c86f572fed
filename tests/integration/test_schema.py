"""The published schemas. `Result.json` also holds every report of every other test to them."""

import copy
import re

import jsonschema_rs
import pytest

from harness import ROOT, Result, mpirun
from schema_harness import load, parts_of, validator

STORED = Result(0, "", ROOT / "tests/unit/data/format-1")


def words_of(file, start):
    """The strings in the first braces after `start` in a C++ file."""
    text = (ROOT / file).read_text()
    return re.findall(r'"(\w+)"', re.search(r"\{([^{}]*)\}", text[text.index(start) :])[1])


@pytest.mark.parametrize("name", ["report", "throws", "status"])
def test_a_schema_is_valid_and_describes_each_field(name):
    schema = load(name)
    jsonschema_rs.meta.validate(schema)
    for part in parts_of(schema):
        fields = part.get("properties", {})
        assert [name for name, field in fields.items() if not field.get("description")] == []
        assert set(part.get("required", ())) <= set(fields)


@pytest.mark.parametrize(
    ("definition", "field", "file", "start"),
    [
        ("verdict", "kind", "analysis/rules/finding.h", "kNames"),
        ("verdict", "certainty", "analysis/rules/finding.h", "kCertainties"),
        ("gap", "why", "analysis/model/gap.h", "kNames"),
        ("rank", "fate", "analysis/knowledge/evidence.cpp", "name_of(Fate"),
        ("frame", "origin", "report/json/json.cpp", "kOrigins"),
        ("xid", "points_to", "common/gpu_errors.h", "name_of(XidCause"),
        ("error", "kind", "record/vocabulary.h", "kErrorNames"),
        ("operation", "kind", "record/vocabulary.h", "kOperationNames"),
        ("operation", "state", "record/vocabulary.h", "kStateNames"),
        ("operation", "reduction", "record/vocabulary.h", "kReductionNames"),
        ("buffer", "storage", "record/vocabulary.h", "kStorageNames"),
        ("runtime", None, "record/vocabulary.h", "kRuntimeNames"),
    ],
)
def test_an_enum_has_the_words_of_its_table(definition, field, file, start):
    part = load("report")["$defs"][definition]
    listed = (part["properties"][field] if field else part)["enum"]
    assert sorted(word or "none" for word in listed) == sorted(words_of(file, start))


def test_each_key_that_the_renderer_writes_is_in_a_schema():
    """That covers the fields which only a GPU or a lost node fills."""
    source = (ROOT / "report/json/json.cpp").read_text().split("torchrun_error_json")[0]
    source += (ROOT / "report/json/shared_fields.h").read_text()
    source = re.sub(r"kOrigins\{.*?\}", "", source, flags=re.DOTALL)
    written = set(re.findall(r'(?:\{|json\[)"(\w+)"[,\]]', source))
    parts = parts_of([load("report"), load("throws")])
    assert written == {name for part in parts for name in part.get("properties", ())}


def test_stored_records_fit_with_and_without_operations():
    assert STORED.report["source"] == "records"
    assert STORED.verdict["step"] is None and STORED.report["ranks"][0]["step"] is None
    assert STORED.operations[0][0]["step"] is None


def test_only_the_tests_refuse_an_added_field():
    report = copy.deepcopy(STORED.report)
    report["ranks"][0]["dropped"]["novelty"] = 1
    assert validator("report", strict=False).is_valid(report)
    assert not validator("report").is_valid(report)


@pytest.mark.parametrize("change", [{"kind": "novel"}, {"step": "7"}, {"culprit_ranks": None}])
def test_a_wrong_value_is_refused(change):
    report = {**STORED.report, "verdict": {**STORED.verdict, **change}}
    assert not validator("report", strict=False).is_valid(report)


def test_throws_fit_down_to_the_frames_of_the_other_file(sandbox, faults):
    throws = sandbox.run(mpirun("openmpi", 1, faults(), "catch_many")).json("throws")
    throws["throws"][0]["stack"][0]["novelty"] = 1
    assert validator("throws", strict=False).is_valid(throws)
    assert not validator("throws").is_valid(throws)
