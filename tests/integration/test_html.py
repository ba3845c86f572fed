"""`report --format html`, as Chromium shows it."""

import re
import shutil
import subprocess

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from browser_harness import chromium, set_window
from flight_harness import make_ranks, save
from harness import JOBS, ROOT, mpirun, ranktrace
from picture_harness import HOSTILE, generate, run_python
from record_harness import rename_host

ABORT = {"RANKTRACE_ON_HANG": "abort"}


class Page:
    def __init__(self, session, folder):
        self.session = session
        self.path = folder / "report.html"

    def open(self, records, status=1, width=1200, scheme="light"):
        done = ranktrace("report", records, "--format", "html")
        assert done.returncode == status, done.stderr
        self.path.write_text(done.stdout)
        set_window(self.session, width, scheme)
        self.session.get_log("browser")
        self.session.get(self.path.as_uri())
        assert self.session.get_log("browser") == []

    def evaluate(self, expression, *arguments):
        return self.session.execute_script(f"return {expression}", *arguments)

    def texts(self, selector):
        """What each element shows, on one line and with plain hyphens."""
        found = "[...document.querySelectorAll(arguments[0])].map((node) => node.innerText)"
        return [
            " ".join(text.split()).replace("\u2013", "-") for text in self.evaluate(found, selector)
        ]

    def text(self, selector):
        return self.texts(selector)[0]

    def column(self, selector=".focus"):
        """The cells of the first map in that column, by the ranks of their rows."""
        rows = "#operations > figure:first-of-type tbody"
        return dict(
            zip(self.texts(f"{rows} th b"), self.texts(f"{rows} td{selector}"), strict=True)
        )

    def arrows(self, selector=".edge"):
        return set(
            self.evaluate(
                "[...document.querySelectorAll(arguments[0])].map((edge) => edge.textContent"
                ".replaceAll('\u2013', '-').replace('\u2192', '>'))",
                selector,
            )
        )

    def search(self, text):
        box = self.session.find_element(By.ID, "search")
        box.clear()
        box.send_keys(text)
        return self.text("#answer")


@pytest.fixture(scope="module")
def session():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(session, tmp_path):
    return Page(session, tmp_path)


@pytest.fixture(scope="module")
def hangs(tmp_path_factory):
    program = tmp_path_factory.mktemp("hangs") / "hangs"
    flags = ["-std=c++17", "-g", "-O1", "-DOMPI_SKIP_MPICXX"]
    subprocess.run(["mpicxx.openmpi", *flags, JOBS / "hangs.cpp", "-o", program], check=True)
    return lambda way: mpirun("openmpi", 3, program, way)


@pytest.fixture(scope="module")
def mismatch(tmp_path_factory):
    """Rank 85 of 128, in tensor, data and pipeline groups."""
    return generate(tmp_path_factory.mktemp("mismatch"), 128, "grid", "mismatch")


def test_a_mismatch_shows_where_it_began_and_where_it_showed(page, sandbox):
    source = """
        value = numpy.zeros(1)
        for step in range(12):
            world.Allreduce(MPI.IN_PLACE, value)
            if step == 2 and world.rank == 1:
                world.Allreduce(MPI.IN_PLACE, value)  # one too many
        world.Barrier()
        """
    result = run_python(sandbox, source, env=ABORT)
    page.open(result.records)
    assert page.text("h1") == result.verdict["summary"]
    assert "# one too many" in page.text("#verdict pre")
    assert page.texts("th.focus") == ["#4 ▼ first divergence", "#13 ▼ where it showed"]
    assert page.texts("tr.culprit th b") == ["rank 1"]
    assert page.texts("tr.culprit .mark") == page.texts(".mark") == ["parts here", "differs"]
    assert "MPI_Barrier" in page.column(":last-child")["ranks 0, 2"]


def test_a_deadlock_is_drawn_as_its_cycle(page, sandbox, hangs):
    page.open(sandbox.run(hangs("ring"), env=ABORT).records)
    assert page.arrows(".edge.cycle") == {"rank 0 > rank 1", "rank 1 > rank 2", "rank 2 > rank 0"}
    assert "MPI_Send to rank 0" in page.column(":last-child")["rank 2"]
    # The three stacks are one, with its source.
    assert page.texts(".branch > summary b") == ["ranks 0-2"]
    assert "// <- ring" in page.text(".branch pre")


def test_a_straggler_has_the_short_bars(page, sandbox, hangs):
    page.open(sandbox.run(hangs("straggler")).records)
    assert page.text(".kind") == "STRAGGLER"
    total = "[...document.querySelectorAll(arguments[0])]"
    total += ".reduce((sum, bar) => sum + parseFloat(bar.style.width), 0)"
    assert page.evaluate(total, "tr.culprit .bar") < page.evaluate(total, "tr:not(.culprit) .bar")


def test_the_heat_map_shows_who_works_while_the_others_wait(page, sandbox, hangs):
    result = sandbox.run(hangs("straggler"))
    page.open(result.records)
    (culprit,) = result.verdict["culprit_ranks"]
    assert f"slowdown: {result.report['slowdown']:.1f}"[:-1] in page.text("#time p")
    assert f"were lost to extra work on rank {culprit}" in page.text("#time li")
    rows = page.evaluate(
        "[...document.querySelectorAll('.heat-map tbody tr')].map((row) =>"
        " [...row.querySelectorAll('.level')].map((level) => level.offsetHeight))"
    )
    assert len(rows) == result.report["world_size"]
    assert len(rows[culprit]) >= 15
    busy = [sum(row) for row in rows]
    assert busy.pop(culprit) > 2 * max(busy)
    first = page.session.find_element(By.CSS_SELECTOR, ".heat-map tbody tr:first-child .heat")
    first.click()
    first.send_keys(Keys.ARROW_DOWN)
    assert re.fullmatch(r"rank 1, .* s: worked \d+% of the time", page.text("#time .detail"))


def test_the_victims_of_a_killed_rank_point_at_it(page, sandbox):
    source = """
        if world.rank == 1:
            wait_until_the_others_wait_in("MPI_Barrier")
            os.kill(os.getpid(), 9)
        world.Barrier()
        """
    page.open(run_python(sandbox, source).records)
    assert page.text(".kind") == "KILLED"
    assert page.arrows() == {"ranks 0, 2 > rank 1"}
    assert page.column()["rank 1"] == "∅ not called"


@pytest.mark.parametrize(("fault", "state"), [("stuck", "outside any"), ("exception", "failed")])
def test_waits_lead_through_several_groups_to_the_culprit(page, tmp_path, fault, state):
    page.open(generate(tmp_path / "job", 128, "grid", fault))
    assert page.text("figcaption b") == "torch group tensor"
    assert page.column()["rank 85"] == "∅ not called"
    assert page.text(".node.culprit").startswith(f"rank 85 culprit {state}")
    assert "ranks 80-84, 86-87 > rank 85" in page.arrows()
    assert not any(arrow.startswith("rank 85 ") for arrow in page.arrows())
    assert page.arrows(".edge.cycle") == set()


def test_a_healthy_job_has_no_marks(page, tmp_path):
    page.open(generate(tmp_path / "job", 128, "grid", "none"), status=0)
    assert page.text("h1").startswith("healthy")
    assert page.texts(".culprit, .badge, .focus, .marked, .edge") == []
    assert page.texts(".cell.completed")


def test_a_missing_rank_is_shown_as_unknown_and_not_blamed(page, tmp_path):
    records = generate(tmp_path / "job", 8, "flat", "stuck")
    (records / "rank-5.rec").unlink()
    page.open(records)
    assert page.texts(".culprit, .marked") == []
    assert "no rank is blamed" in page.text(".facts")
    assert page.column()["rank 5"] == "? no record"
    assert page.arrows(".edge.uncertain") == {"ranks 0-4, 6-7 > unknown ranks"}
    assert page.search("5") == "rank 5: no record"


def test_16384_ranks_give_a_small_page_in_which_any_rank_is_found(page, tmp_path):
    records = generate(tmp_path / "job", 16384, "grid", "mismatch", operations=15)
    page.open(records)
    shutil.rmtree(records)
    assert page.path.stat().st_size < 300_000
    assert page.evaluate("document.querySelectorAll('*').length") < 5000
    assert page.text("header .remark") == "16,384 ranks on 2,048 hosts"
    cells = page.column()
    assert "differs 4097 x float32" in cells["rank 10922"]
    assert "4096 x float32" in cells["ranks 10920-10921, 10923-10927"]
    assert re.fullmatch(r"Left out: [\d,]+ more groups\.", page.text("#operations > .limit"))
    assert page.search("16000").startswith("rank 16000 on gpu-2001: ")
    assert page.texts(".node.found b") == ["ranks 0-10239, 12288-16383"]
    assert page.search("16384") == "This job has ranks 0 to 16383."
    assert page.texts(".found") == []


def test_the_keyboard_reaches_a_cells_details(page, mismatch):
    page.open(mismatch)
    for _ in range(10):
        page.session.switch_to.active_element.send_keys(Keys.TAB)
        if page.texts(".cell:focus"):
            break
    assert page.text(".detail").startswith("rank 85: all_reduce #25 · unfinished · differs")
    for key in (Keys.DOWN, Keys.LEFT):
        page.session.switch_to.active_element.send_keys(key)
    assert page.text(".detail").startswith("ranks 80-84, 86-87: all_reduce #24 · completed")


def test_a_narrow_dark_window_keeps_the_divergence_in_sight(page, mismatch):
    page.open(mismatch, width=380, scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    box = page.evaluate("document.querySelector('.marked').getBoundingClientRect()")
    assert 100 < box["left"] < box["right"] < 380
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64


def test_a_viewer_without_scripts_shows_the_text_report(page, mismatch):
    page.session.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        page.open(mismatch)
        shown = page.session.find_element(By.TAG_NAME, "body").text
    finally:
        page.session.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    assert shown == ranktrace("report", mismatch).stdout.strip()


def test_stored_records_of_the_first_format_have_a_page(page):
    records = ROOT / "tests/unit/data/format-1"
    page.open(records)
    assert page.text("h1") in ranktrace("report", records).stdout


def test_the_jobs_text_stays_text(page, sandbox):
    source = f"""
        if world.rank == 1:
            wait_until_the_others_wait_in("MPI_Barrier")
            raise ValueError({HOSTILE!r} + "\\u202e\\x1b[2J\\n<!--<script>")  # </pre><b id=x>\u202e
        world.Barrier()
        """
    name = "<img src=x id=x>\"'&amp;\udcff.py"
    records = run_python(sandbox, source, name=name).records
    rename_host(records, HOSTILE.encode() + b"\xff\x07")
    page.open(records)
    assert page.texts("#x, img") == []
    assert page.evaluate("document.scripts.length") == page.path.read_text().count("<script")
    assert "<img src=x id=x>\"'&amp;\\xff.py" in page.text("h1")
    assert page.session.title == "ranktrace: " + page.text("h1")
    assert page.text(".message") == HOSTILE + "\\u202e\\x1b[2J <!--<script>"
    assert "# </pre><b id=x>\\u202e" in page.text(".branch.culprit")
    assert "<img src=x id=x>" in page.text(".node.waiting")
    assert page.search("0").startswith(f"rank 0 on {HOSTILE}\\xff\\x07: ")
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", page.evaluate("document.body.textContent"))


def test_flight_recorder_dumps_have_a_page_and_their_names_stay_text(page, tmp_path):
    ranks = make_ranks(groups={HOSTILE: [0, 1, 2]})
    for rank in ranks[:3]:
        rank.wait(group=HOSTILE, size=9 if rank.number == 1 else 4)
    page.open(save(ranks, tmp_path / "dumps"))
    assert page.texts("#x") == []
    assert page.text("figcaption b") == f"torch group {HOSTILE}"
    assert "differs 9 x float32" in page.column()["rank 1"]


def test_the_policy_forbids_requests_and_foreign_scripts(page, mismatch):
    page.open(mismatch)
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0
    # What a flaw in the escaping would let into the file. The image is a file of the test's own.
    (page.path.parent / "image.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg"/>')
    intruders = '<script>window.ran = true</script><img src="image.svg"></body>'
    page.path.write_text(page.path.read_text().replace("</body>", intruders))
    page.session.refresh()
    assert page.evaluate("[window.ran, document.images[0].naturalWidth]") == [None, 0]
    assert page.text(".kind") == "MISMATCH"
