"""`ranktrace report` on Flight Recorder dumps: real ones of gloo, and generated ones of NCCL."""

import json
import os
import pickle
import pickletools
import re
import shutil
import subprocess

import pytest

from flight_harness import SECOND, START, blame, gaps, make_ranks, report, save
from harness import JOBS, ROOT, TIME_LIMIT, Sandbox, marked_lines, ranktrace, torchrun

JOB = JOBS / "flight_recorder.py"
HEALTHY = ("healthy", [])
UNKNOWN = ("incomplete", [])
A_DAY = 24 * 3600


def first_listed(folder):
    return int(os.listdir(folder)[0].removeprefix("trace_"))


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """In `mismatch`, the odd rank is the one that the folder lists first."""
    box = Sandbox(tmp_path_factory.mktemp("dumps"))
    (box.folder / "mismatch").mkdir()
    for rank in range(4):
        (box.folder / f"mismatch/trace_{rank}").touch()
    odd = str(first_listed(box.folder / "mismatch"))
    try:
        # A timeout leaves its mark on all later dumps, so each is the last state of its job.
        for states in (["mismatch", "healthy", "late", "stuck"], ["deadlock"]):
            result = box.run(torchrun(ROOT / ".venv", 4, JOB, odd, *states), preload=False)
            assert result.status == 0, result.output
    finally:
        box.end_processes()
    return box.folder


@pytest.fixture
def mismatch(real, tmp_path):
    return shutil.copytree(real / "mismatch", tmp_path / "dumps")


def as_copied_later(folder):
    for path in folder.iterdir():
        os.utime(path, (path.stat().st_mtime + A_DAY,) * 2)
    return folder


def test_the_odd_rank_is_named_where_fr_trace_names_the_others(real):
    odd = first_listed(real / "mismatch")
    verdict = report(real / "mismatch")["verdict"]
    assert (verdict["kind"], verdict["culprit_ranks"]) == ("mismatch", [odd])
    assert [verdict["location"]["line"]] == marked_lines(JOB, "mismatch")
    text = ranktrace("report", real / "mismatch").stdout
    assert f"Flight Recorder dump {real}/mismatch/trace_{odd};" in text
    assert "dist.all_reduce(loss)" in text

    command = [ROOT / ".venv/bin/torchfrtrace", "--prefix", "trace_", real / "mismatch"]
    peer = subprocess.run(command, capture_output=True, text=True, timeout=TIME_LIMIT, check=False)
    named = {int(rank) for rank in re.findall(r"Culprit rank (\d)", peer.stdout + peer.stderr)}
    assert named == {0, 1, 2, 3} - {odd}, peer.stderr


@pytest.mark.parametrize("form", ["", "-json"])
def test_a_finished_job_is_healthy(real, form):
    assert blame(real / f"finished{form}") == HEALTHY


@pytest.mark.parametrize("form", ["", "-json"])
def test_a_job_that_moved_while_it_was_dumped_blames_nobody(real, form):
    assert blame(real / f"scattered{form}") == UNKNOWN
    assert "outdated" in gaps(real / f"scattered{form}")


def test_a_rank_for_which_the_others_timed_out(real):
    verdict = report(real / "stuck")["verdict"]
    assert (verdict["kind"], verdict["culprit_ranks"]) == ("stuck", [2])
    assert [verdict["location"]["line"]] == marked_lines(JOB, "last call")
    (side,) = verdict["sides"]
    assert (side["ranks"], [side["location"]["line"]]) == ([0, 1, 3], marked_lines(JOB, "waits"))


def test_a_deadlock(real):
    assert blame(real / "deadlock") == ("deadlock", [3])


@pytest.mark.parametrize("state", ["mismatch", "stuck", "deadlock"])
def test_json_gives_the_same_ranks_without_a_line(real, state):
    assert blame(real / f"{state}-json") == blame(real / state)
    assert report(real / f"{state}-json")["verdict"]["location"] is None


@pytest.mark.parametrize("state", ["late", "stuck"])
def test_a_wait_is_followed_whatever_the_files_times(real, tmp_path, state):
    verdict = report(as_copied_later(shutil.copytree(real / state, tmp_path / state)))["verdict"]
    assert verdict == report(real / state)["verdict"]
    assert (verdict["kind"], verdict["culprit_ranks"]) == ("stuck", [2])
    assert verdict["certainty"] == "possible"
    assert "duration_unknown" in gaps(real / state)


@pytest.mark.parametrize(("lost", "expected"), [(2, UNKNOWN), (3, ("stuck", [2]))])
def test_a_rank_without_a_dump_is_missing_evidence(real, lost, expected):
    paths = [real / f"stuck/trace_{rank}" for rank in range(4) if rank != lost]
    assert blame(*paths) == expected
    assert report(*paths)["missing_ranks"] == [lost]
    assert f"no readable record of rank {lost} is here" in report(*paths)["verdict"]["notes"]


def test_order_names_folders_copies_and_logs_change_nothing(real, mismatch):
    before = report(mismatch)["verdict"]
    assert report(*sorted(mismatch.iterdir(), reverse=True))["verdict"] == before
    names = ["node 7/a/trace_0 (2).pkl", "trace_1 - Copy.rec", "rank2/dump", "rank-3_20240101.1"]
    for rank, name in enumerate(names):
        (mismatch / name).parent.mkdir(parents=True, exist_ok=True)
        (mismatch / f"trace_{rank}").rename(mismatch / name)
    shutil.copy(mismatch / names[0], mismatch / "again_0")
    shutil.copytree(real / "mismatch-json", mismatch / "json")
    (mismatch / "train_0.log").write_text("dumping pg_config\n")
    (mismatch / "config_1.json").write_text('{"version": "2.10"}')
    (mismatch / "model_2.pkl").write_bytes(pickle.dumps(range(3)))
    found = report(mismatch)
    assert (found["verdict"], found["unreadable"], found["earlier_jobs"]) == (before, [], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_an_editor_or_powershell_saves_it(real, tmp_path, encoding):
    for path in (real / "mismatch-json").iterdir():
        text = json.dumps(json.loads(path.read_text()), indent=2) + "\n"
        (tmp_path / f"{path.name}.json").write_text(text, encoding=encoding, newline="\r\n")
    assert report(tmp_path)["verdict"] == report(real / "mismatch-json")["verdict"]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_dump_that_python_has_pickled_again(mismatch, protocol):
    before = report(mismatch)["verdict"]
    for path in mismatch.iterdir():
        path.write_bytes(pickle.dumps(pickle.loads(path.read_bytes()), protocol))
    assert report(mismatch)["verdict"] == before


def test_records_win(mismatch):
    shutil.copy(ROOT / "tests/unit/data/format-1/sample.pack", mismatch)
    assert report(mismatch)["verdict"]["summary"] == "rank 1 raised ValueError at job.py:9"


@pytest.mark.parametrize("command", ["status", "stacks", "collect"])
def test_commands_that_need_records_say_so(mismatch, command):
    done = ranktrace(command, mismatch)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Flight Recorder dumps" in done.stderr


def late_rank(late=2, **options):
    ranks = make_ranks(**options)
    for rank in ranks:
        rank.call()
        if rank.number != late:
            rank.wait()
    return ranks


@pytest.mark.parametrize("version", ["2.1", "2.10"])
def test_a_rank_that_never_queued_the_collective(tmp_path, version):
    assert blame(save(late_rank(version=version), tmp_path)) == ("stuck", [2])


def test_every_rank_has_queued_it(tmp_path):
    ranks = late_rank(late=None)
    assert blame(save(ranks, tmp_path)) == UNKNOWN
    assert "start_unseen" in gaps(tmp_path)
    ranks[0].entries[-1].update(retired=True)
    assert blame(save(ranks, tmp_path)) == ("comm_error", [])


def test_with_timing_a_gpu_that_never_started_it_is_named(tmp_path):
    ranks = late_rank(late=None)
    for rank in ranks[1:]:
        rank.entries[-1].update(state="started", time_discovered_started_ns=START + SECOND)
    verdict = report(save(ranks, tmp_path))["verdict"]
    assert [(each["rank"], each["part"]) for each in verdict["standstills"]] == [(0, "gpu")]


def test_one_call_too_many_blames_nobody(tmp_path):
    ranks = make_ranks()
    for rank in ranks:
        rank.call()
    ranks[0].wait()
    assert blame(save(ranks, tmp_path)) == ("stuck", [])


def test_waits_are_followed_through_groups_and_messages(tmp_path):
    ranks = make_ranks(groups={"1": [0, 1, 2], "2": [2, 3]})
    for rank in ranks:
        rank.call()
    for rank in ranks[:2]:
        rank.wait(group="1")
    ranks[2].wait("recv 0<-1", group="2")
    assert blame(save(ranks, tmp_path)) == ("stuck", [3])


def pipeline(version, steps=6):
    """Ranks 0 and 1 send in batches, which torch 2.4 counts among their collectives."""
    ranks = make_ranks(version=version)
    for step in range(steps):
        ranks[0].batch(["send 0->1", "recv 0<-1"])
        ranks[1].batch(["recv 1<-0", "send 1->0"])
        ranks[2].call("send 2->3")
        ranks[3].call("recv 3<-2")
        for rank in ranks:
            rank.call(size=step + 1)
            rank.batch(["_broadcast_oop"] * 4)
            rank.call("all_to_all", size=rank.number + 1)
    return ranks


@pytest.mark.parametrize("version", ["2.1", "2.10"])
def test_batches_are_healthy_wherever_the_ring_cuts_them(tmp_path, version):
    for ring in [*range(1, 24), 2000]:
        assert blame(save(pipeline(version), tmp_path, ring=ring)) == HEALTHY, ring


@pytest.mark.parametrize("version", ["2.1", "2.10"])
def test_a_mismatch_after_batches(tmp_path, version):
    ranks = pipeline(version)
    for rank in ranks:
        rank.wait("broadcast" if rank.number == 1 else "all_reduce")
    assert blame(save(ranks, tmp_path)) == ("mismatch", [1])


def test_a_dump_from_within_a_batch(tmp_path):
    ranks = pipeline("2.10")
    for rank in ranks:
        rank.batch(["_broadcast_oop"] * 2, "scheduled", is_closed=rank.number != 1)
    assert blame(save(ranks, tmp_path)) == UNKNOWN


@pytest.mark.parametrize(("has_made_it", "culprits"), [(False, [2]), (True, [])])
def test_a_group_that_has_left_a_ranks_ring(tmp_path, has_made_it, culprits):
    ranks = make_ranks(groups={"1": [2]})
    for rank in ranks:
        rank.call()
        if rank.number != 2 or has_made_it:
            rank.wait()
    for _ in range(5):
        ranks[2].call(group="1")
    assert blame(save(ranks, tmp_path, ring=3))[1] == culprits


def test_a_rank_that_was_dumped_too_early_is_not_blamed(tmp_path):
    ranks = make_ranks()
    for rank in ranks:
        rank.call()
        if rank.number != 2:
            rank.call()
            rank.wait()
    assert blame(save(ranks, tmp_path)) == UNKNOWN


@pytest.mark.parametrize("size", [4, 8])
def test_a_dump_that_an_earlier_job_left_is_not_evidence(tmp_path, size):
    earlier = make_ranks(size, start=START - 3600 * SECOND)
    for rank in earlier:
        rank.call(size=9)
    save(earlier, tmp_path)
    found = report(save([rank for rank in late_rank() if rank.number != 2], tmp_path))
    assert (found["verdict"]["kind"], found["missing_ranks"]) == ("incomplete", [2])
    assert found["unreadable"][0]["reason"].startswith("it is left from")


def test_the_latest_of_two_jobs(tmp_path):
    save(late_rank(1, start=START - 5 * SECOND), tmp_path / "b")
    save(late_rank(2), tmp_path / "a")
    assert blame(tmp_path) == ("stuck", [2])
    assert report(tmp_path)["earlier_jobs"] == [f"{tmp_path}/b/nccl_trace_rank_*"]


def test_a_default_group_that_was_made_again(tmp_path):
    ranks = make_ranks()
    for rank in ranks:
        rank.call(size=1)
        if rank.number != 2:
            rank.wait(size=2, pg_id=5, collective_seq_id=1)
    assert blame(save(ranks, tmp_path)) == UNKNOWN


def test_a_batch_does_not_take_calls_of_the_group_that_had_its_name_before(tmp_path):
    ranks = make_ranks(2)
    for rank in ranks:
        rank.batch([f"send {rank.number}->{1 - rank.number}"], "scheduled")
        rank.entries[-1]["pg_id"] = 5
    assert blame(save(ranks, tmp_path))[1] == []


def test_older_gloo_which_names_no_group_and_completes_nothing(tmp_path):
    ranks = make_ranks(groups={"1": [0, 1]}, backend="gloo")
    for rank in ranks:
        rank.call()
        if rank.number < 2:
            rank.call(group="1")
    assert blame(save(ranks, tmp_path)) == HEALTHY
    for rank in ranks[1:]:
        rank.call()
    # Rank 0's last call may have failed, on a group whose members the dumps do not give.
    assert blame(save(ranks, tmp_path)) == UNKNOWN
    for rank in ranks:
        rank.call()
    assert blame(save(ranks, tmp_path)) == ("stuck", [0])
    ranks[0].call(size=5)
    assert blame(save(ranks, tmp_path)) == ("mismatch", [0])


def test_dumps_without_operations(tmp_path):
    assert report(save(make_ranks(), tmp_path))["verdict"]["summary"].endswith("no operation")


@pytest.mark.parametrize(("is_recording", "expected"), [(True, ("stuck", [2])), (False, UNKNOWN)])
def test_a_dump_without_entries_is_evidence_only_by_its_counts(tmp_path, is_recording, expected):
    ranks = late_rank()
    if not is_recording:
        ranks[2].status = {}
    assert blame(save(ranks, tmp_path, only_active=True)) == expected


def refusal(folder, data, name="trace_0"):
    (folder / name).write_bytes(data)
    done = ranktrace("report", folder / name)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_every_opcode_is_read_as_data_or_refused_by_name(tmp_path):
    data = re.compile(
        r"PROTO|FRAME|STOP|MARK|NONE|NEWTRUE|NEWFALSE|BININT[12]?|LONG1|BINFLOAT|MEMOIZE"
        r"|(SHORT_)?BIN(UNICODE|STRING|BYTES)|EMPTY_(LIST|DICT|TUPLE)|APPENDS?|SETITEMS?"
        r"|TUPLE[123]?|(LONG_)?BIN(PUT|GET)"
    )
    for opcode in pickletools.opcodes:
        message = refusal(tmp_path, b"\x80\x02" + opcode.code.encode("latin-1"))
        is_refused = f"opcode {opcode.name} at byte 2" in message
        assert is_refused == (not data.fullmatch(opcode.name)), message


def test_a_pickle_that_would_call_something_does_not(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    data = pickle.dumps(late_rank()[0].dump(9) | {"extra": Folder()}, protocol=2)
    assert "opcode GLOBAL" in refusal(tmp_path, data)
    assert not (tmp_path / "made").exists()


def changed(**fields):
    return pickle.dumps(late_rank()[0].dump(9) | fields, protocol=2)


ENTRY = late_rank()[0].entries[0]
BAD_DUMPS = {
    "the dump is truncated": changed()[:-9],
    "is truncated; copy": b'{"pg_config": {"0": ',
    "the JSON is damaged at byte 15": b'{"pg_config": ]}',
    "the pickle is damaged": b"\x80\x02h\x07.",
    "format version 3.0": changed(version="3.0"),
    "bad or missing version": pickle.dumps([1, 2]),
    "bad or missing record_id": changed(entries=[{}]),
    "bad or missing sizes": changed(entries=[ENTRY | {"input_sizes": [[2**40, 2**40]]}]),
    "bad or missing ranks": changed(pg_config={"0": {"ranks": "[0, x]"}}),
    "limit of 4096 groups": changed(pg_config={str(name): {} for name in range(4097)}),
    "nested deeper than the limit of 32": b"\x80\x02]" + b"\x85" * 32 + b".",
    "deeper than the limit of 32": b"\x80\x02" + b"(" * 33,
    "the limit of 32": b'{"pg_config": ' + b"[" * 32,
    "limit of 64 times its size": changed(entries=[ENTRY | {"input_sizes": [[1] * 999] * 999}]),
    "64 times its size": changed(entries=[ENTRY] * 99_999),
}


@pytest.mark.parametrize("message", BAD_DUMPS)
def test_a_bad_dump_is_refused_with_the_cause(tmp_path, message):
    assert message in refusal(tmp_path, BAD_DUMPS[message])


def test_the_limits_of_size(tmp_path):
    assert "limit of 32 million values" in refusal(tmp_path, b"\x80\x02" + b"N" * (33 << 20))
    os.truncate(tmp_path / "trace_0", (256 << 20) + 1)
    assert "limit of 256 MiB" in ranktrace("report", tmp_path / "trace_0").stderr


def test_a_name_must_give_a_rank_of_the_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    assert "name it like trace_7" in refusal(folder, changed(), "trace")
    assert "its name says rank 9" in refusal(folder, changed(), "trace_9")
