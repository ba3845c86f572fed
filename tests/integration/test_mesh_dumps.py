"""Dumps of a job whose hosts run ahead of their GPUs, in tensor, pipeline and data groups."""

import pytest

from flight_harness import blame, gaps, report, save
from harness import ranktrace
from mesh_harness import SIZE, halted_ranks

# torch leaves the completed entries out of the dumps that its monitor writes on request.
pytestmark = pytest.mark.parametrize("only_active", [False, True], ids=["whole", "active"])


def standstills(folder):
    return {each["rank"]: each["part"] for each in report(folder)["verdict"]["standstills"]}


def test_a_job_that_ran_to_its_end_blames_nobody(tmp_path, only_active):
    kind = "incomplete" if only_active else "healthy"
    assert blame(save(halted_ranks(), tmp_path, only_active=only_active)) == (kind, [])


@pytest.mark.parametrize("culprit", range(SIZE))
def test_a_host_that_stopped(tmp_path, only_active, culprit):
    for calls in range(8, 13):
        folder = save(halted_ranks({culprit: calls}), tmp_path, only_active=only_active)
        assert blame(folder) == ("stuck", [culprit]), calls
        assert standstills(folder) == {culprit: "host"}


@pytest.mark.parametrize("culprit", range(SIZE))
def test_a_gpu_that_faulted(tmp_path, only_active, culprit):
    for calls in range(8, 13):
        folder = save(halted_ranks({}, {culprit: calls}), tmp_path, only_active=only_active)
        assert blame(folder) == ("stuck", [culprit]), calls
        assert standstills(folder) == {culprit: "gpu"}


def test_two_culprits_in_different_groups(tmp_path, only_active):
    folder = save(halted_ranks({1: 10}, {10: 7}), tmp_path, only_active=only_active)
    assert standstills(folder) == {1: "host", 10: "gpu"}


def test_a_culprit_whose_posted_send_waits_for_the_other_culprit(tmp_path, only_active):
    folder = save(halted_ranks({1: 13, 5: 6}), tmp_path, only_active=only_active)
    assert blame(folder) == ("stuck", [1, 5])


def test_the_chain_is_shown_from_the_culprit_outwards(tmp_path, only_active):
    text = ranktrace("report", save(halted_ranks({1: 8}), tmp_path, only_active=only_active)).stdout
    rows = [" ".join(line.split()[1:]) for line in text.split("verdict: ")[1].splitlines()[1:]]
    assert rows[0] == "rank 1: its host stopped before it queued all_reduce #5 on group TENSOR"
    assert rows[1].startswith("rank 0 waits for rank 1 in all_reduce #5 on group TENSOR")
    assert any(row.startswith("rank 9 waits in recv from rank 5 on group PIPELINE") for row in rows)


def test_without_the_culprits_dump_the_rest_are_not_blamed(tmp_path, only_active):
    ranks = [rank for rank in halted_ranks({6: 9}) if rank.number != 6]
    folder = save(ranks, tmp_path, only_active=only_active)
    assert blame(folder) == ("incomplete", [])
    assert "no_record" in gaps(folder)
