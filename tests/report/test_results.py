"""`ci-report results`, on records written by hand."""

import json
import os
import pty
import re
import subprocess
import sys
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ci_gen.report import records
from ci_gen.report.results import data, html, junit, markdown, terminal
from tests.report.helpers import COMMAND, FAILED_STEP, JSON, Page, places, plan, record, rendered, report, states, write


@pytest.mark.parametrize(
    ("state", "advisory", "strict", "lenient"),
    [
        ("passed", False, 0, 0),
        ("failed", False, 1, 1),
        ("failed", True, 0, 0),
        ("timed-out", False, 1, 1),
        ("cancelled", False, 1, 1),
        ("not-run", False, 1, 1),
        ("no-host", False, 1, 0),
    ],
)
def test_every_format_agrees_with_the_exit_status(tmp_path, state, advisory, strict, lenient):
    write(tmp_path / "a", record("io"))
    write(tmp_path / "b", record("net", state, advisory=advisory))
    for options, status in (([], strict), (["--skip-no-host"], lenient)):
        outputs = [f"-o{tmp_path}/out.{suffix}" for suffix in ("json", "md", "xml", "html")]
        done = report(tmp_path, *options, *outputs)
        assert done.returncode == status
        assert json.loads((tmp_path / "out.json").read_text())["passed"] == (not status)
        suites = ElementTree.parse(tmp_path / "out.xml").getroot()
        assert (suites.get("failures") == suites.get("errors") == "0") == (not status)
        for text in (done.stdout, *((tmp_path / name).read_text("utf-8") for name in ("out.md", "out.html"))):
            assert ("Passed: " in text) == (not status)


def test_a_planned_job_without_a_record_is_missing(tmp_path):
    plan(tmp_path, "net", "io")
    write(tmp_path / "io", record("io"))
    assert list(states(tmp_path).items()) == [("net", "missing"), ("io", "passed")]
    done = report(tmp_path, "--skip-no-host")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Incomplete: 1 missing, 1 passed")


def test_a_record_outside_the_plan_still_counts(tmp_path):
    plan(tmp_path)
    assert (report(tmp_path).returncode, states(tmp_path)) == (0, {})
    write(tmp_path / "io", record("io", "failed"))
    assert report(tmp_path).returncode == 1


def test_only_no_host_jobs_do_not_read_as_passed(tmp_path):
    write(tmp_path, record("cuda", "no-host", reason="no GPU"))
    done = report(tmp_path, "--skip-no-host")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Nothing counted: 1 no-host (left out)")
    assert "no GPU" in done.stdout
    assert "no plan.json" in done.stdout


@pytest.mark.parametrize(("name", "message"), [(".", "no record.json"), ("gone", "No such"), ("a.zip", "unpack")])
def test_nothing_to_read_is_an_error(tmp_path, name, message):
    (tmp_path / "a.zip").touch()
    done = report(tmp_path / name)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_records_lie_at_any_depth_but_not_among_a_jobs_artifacts(tmp_path):
    top = tmp_path / "top"
    write(top / "artifacts/download/io", record("io"))
    write(top / "artifacts/download/io/artifacts/nested", record("inner", "failed"))
    plan(top / "artifacts/download/io/artifacts", "inner")
    plan(top / "artifacts/plan", "cuda")
    write(tmp_path / "elsewhere", record("net", "failed"))
    (top / "link").symlink_to(tmp_path / "elsewhere")
    (top / "loop").symlink_to(top)
    assert states(top) == {"cuda": "missing", "io": "passed", "net": "failed"}


@pytest.mark.parametrize(
    ("failed_at", "expected"), [(50, "passed"), (150, "failed"), (100, "failed"), (None, "failed")]
)
@pytest.mark.parametrize("folder", ["a", "z"])
def test_the_last_attempt_counts_and_doubt_is_a_failure(tmp_path, folder, failed_at, expected):
    write(tmp_path / "m", record("io"))
    write(tmp_path / folder, record("io", "failed", started=failed_at))
    assert states(tmp_path) == {"io": expected}
    assert ("other attempts: failed" in terminal.render(records.load(tmp_path))) == (expected == "passed")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "record.json:1: damaged"),
        (json.dumps(record("io"), indent=1).encode()[:60], "record.json:5: damaged"),
        (b'{"id": "caf\xe9"}', "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        ([], "not a job record"),
        (record("io", version=2, advisory=True), "version 2 is newer"),
        (record("io", state="green"), "state should be one of"),
        (record("io", state=None), "state is missing"),
        (record("io", "failed", advisory="false"), "advisory should be true or false"),
        (record("io", started=float("nan")), "started should be a number"),
        (record("io", steps=[{"name": "a", "state": "passed", "tests": {"failed": "2"}}]), "steps.0.tests.failed"),
        (record("io", steps=[{"name": "a", "state": "passed", "tests": {"share": "xyz"}}]), "damaged `listing`"),
        (record("io", steps=[FAILED_STEP]), "step 'tests' does not"),
        (record("io", steps=[FAILED_STEP | {"state": "passed", "tests": None}]), "step 'tests' does not"),
        (record("io", steps=[FAILED_STEP | {"state": "passed", "sanitizers": []}]), "step 'tests' does not"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_record_is_named_and_never_green(tmp_path, content, message):
    write(tmp_path / "earlier", record("io", started=1))
    write(tmp_path / "net", record("net"))
    write(tmp_path / "io", content)
    results = records.load(tmp_path)
    assert not results.passed(skip_no_host=True)
    assert states(tmp_path)["net"] == "passed"
    assert str(tmp_path / "io/record.json") in terminal.render(results)
    assert message in terminal.render(results)


def test_a_count_may_have_a_decimal_point(tmp_path):
    write(tmp_path, record("io", "failed", steps=[FAILED_STEP | {"tests": {"failed": 2.0}}]))
    assert "tests: 2 failed" in report(tmp_path).stdout


def test_a_damaged_plan_is_never_green(tmp_path):
    write(tmp_path, {"components": []}, "plan.json")
    write(tmp_path / "io", record("io"))
    done = report(tmp_path)
    assert done.returncode == 1
    assert "plan.json: jobs is missing" in done.stdout


def test_a_huge_file_is_refused_unread(tmp_path):
    write(tmp_path, b"")
    os.truncate(tmp_path / "record.json", 1 << 36)
    assert "limit of 256 MiB" in report(tmp_path).stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_records_saved_on_windows(tmp_path, encoding):
    text = json.dumps(record("réseau", later_key=1), indent=1, ensure_ascii=False)
    write(tmp_path, text.replace("\n", "\r\n").encode(encoding))
    assert states(tmp_path) == {"réseau": "passed"}


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_a_failure_shows_what_is_needed_to_mend_it(tmp_path, form):
    write(tmp_path, record("cuda:debug=yes", "failed"))
    text = report(tmp_path, "--format", form).stdout
    text = {"text": text, "markdown": rendered(text).text, "html": Page(text).text}[form]
    wanted = ["41 failed, 7 passed", "zero_fork FAILED", "expected 4, got 0", "40 more failed tests", "not-run"]
    wanted += ["memcheck: 3 errors", "racecheck: no summary", "but passed: old_bug", "./again.sh"]
    assert [part for part in wanted if part not in text] == []
    assert "[31m" not in text


def test_junit_has_a_case_for_each_step_and_failed_test(tmp_path):
    plan(tmp_path, "io", "net")
    write(tmp_path / "io", record("io", "failed"))
    root = ElementTree.fromstring(report(tmp_path, "--format", "junit").stdout)
    assert [(case.get("classname"), case.get("name"), *(c.tag for c in case)) for case in root.iter("testcase")] == [
        ("io", "build"),
        ("io", "tests", "failure"),
        ("io", "tests: zero_fork", "failure"),
        ("io", "package", "skipped"),
        ("net", "job", "error"),
    ]
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == ["5", "2", "1", "1"]


def test_the_grid_has_suites_by_cells(tmp_path):
    plan(tmp_path, "io:debug=yes", "io:debug=no", "net:debug=no", "lint")
    write(tmp_path / "a", record("io:debug=no"))
    write(tmp_path / "b", record("net:debug=no", "failed"))
    text = report(tmp_path, "--format", "markdown").stdout
    assert "| suite | debug=yes | debug=no |\n| --- | --- | --- |\n| io | ❌ missing | ✅ passed |\n" in text
    assert "| net |  | ❌ failed |\n" in text
    assert "| lint | ❌ missing |\n" in text


def test_markdown_fits_a_comment_and_keeps_the_worst(tmp_path):
    step = FAILED_STEP | {"tail": ("é" * 300 + "\n") * 50}
    plan(tmp_path, *(f"io:n={n}" for n in range(3000)))
    for n in range(2900, 3000):
        write(tmp_path / str(n), record(f"io:n={n}", "failed", steps=[step]))
    text = report(tmp_path, "--format", "markdown").stdout
    assert len(text.encode()) <= markdown.MAX_BYTES < 65_536
    assert text.startswith("## ❌ Failed: 100 failed, 2,900 missing")
    assert text.count("❌ failed <b>") == 100
    assert text.count("❌ missing <b>") + int(re.search(r"([\d,]+) more jobs", text)[1].replace(",", "")) == 2900
    assert 0 < text.count("<details>") == text.count("</details>") < 100


def test_links_work_from_where_the_page_lies(tmp_path):
    job = tmp_path / "results/io:debug=yes"
    outside = ["../../secret", "/etc/hostname", "javascript:alert(1)"]
    write(job, record("io", artifacts=["artifacts/a #1?.txt", "artifacts/gone", *outside]))
    write(job, b"", "1-build.log")
    write(job / "artifacts", b"", "a #1?.txt")
    write(tmp_path, b"", "secret")
    report(tmp_path / "results", "-o", tmp_path / "site/index.html")
    page = Page((tmp_path / "site/index.html").read_text("utf-8"))
    files = [(tmp_path / "site" / unquote(link)).resolve() for link in page.links if link[0] != "#"]
    assert files == [job / "1-build.log", job / "artifacts/a #1?.txt"]
    assert {link[1:] for link in page.links if link[0] == "#"} == page.ids - {None} != set()
    assert "artifacts/gone (missing)" in page.text
    assert report(job, "-o", tmp_path / "a.html", "-o", tmp_path / "site/b.html").returncode == 2


def test_outside_text_stays_text(tmp_path):
    text = "::error::<script>x</script>|[red][a](b) *c* @me ##[error] \x00\x1b]0;t\ud800\n````\n# big\n</details><img>"
    tests = {"failed": 1, "failures": [{"name": text, "detail": text}], "now_passing": [text], "known_failures": [text]}
    tools = [{"tool": text, "state": text, "log": text}]
    step = {"name": text, "state": "failed", "reason": text, "tail": text, "tests": tests, "sanitizers": tools}
    fields = {"id": text, "reason": text, "reproduce": text, "host": text, "matrix": {text: text}, "artifacts": [text]}
    write(tmp_path, record("x", "failed", steps=[step], machine={"name": text, "runner": text}) | fields)
    results = records.load(tmp_path)
    for page in (Page(html.render(results)), rendered(markdown.render(results))):
        assert not page.tags & {"script", "img", "em"}
        assert "<script>x</script>|[red][a](b) *c*" in page.text
    assert not rendered(markdown.render(results)).tags & {"a", "h1"}
    assert ElementTree.fromstring(junit.render(results)).get("failures") == "2"
    shown = terminal.render(results)
    assert "[red]" in shown
    assert not re.search(r"^\s*::|##\[|[\x00\x1b]", shown, re.MULTILINE)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_only(tmp_path, no_color, coloured):
    write(tmp_path, record("io"))
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, tmp_path], stdout=theirs, env={"TERM": "xterm", "NO_COLOR": no_color}, check=True)
    shown = os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (b"\x1b[" in shown) == coloured
    assert "\x1b" not in report(tmp_path).stdout


def test_only_the_timeline_needs_the_report_extra(tmp_path):
    write(tmp_path, record("io"))
    hidden = "import sys; sys.modules.update(dict.fromkeys(['scipy', 'numpy', 'matplotlib', 'caliperreader']))"
    python = [sys.executable, "-c", f"{hidden}; from ci_gen.cli.report import main; sys.exit(main())"]
    assert subprocess.run([*python, "results", tmp_path, "--format", "html"], capture_output=True).returncode == 0
    done = subprocess.run([*python, "timeline", tmp_path], capture_output=True, text=True)
    assert done.returncode == 2
    assert "'report' extra" in done.stderr


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 999), JSON)
def test_no_change_of_one_value_crashes_or_hides_a_failure(tmp_path, place, value):
    content = json.loads(json.dumps(record("io:debug=yes", "failed")))
    options = list(places(content))
    holder, key = options[place % len(options)]
    holder[key] = value
    write(tmp_path, content)
    results = records.load(tmp_path)
    assert not results.passed()
    assert json.loads(data.render(results))["passed"] is False
    assert ElementTree.fromstring(junit.render(results)).findall(".//testcase/*")
    for module in (terminal, markdown, html):
        assert "Passed:" not in module.render(results)
