"""What `ci-report results` makes of earlier releases' records, causes, shards, flaky tests, GPU use and the plan."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from ci_gen.report import reading, records
from ci_gen.report.results import data, html, junit, markdown, terminal
from ci_gen.runtime.core.codec import encode
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.record import Record, fingerprint
from ci_gen.runtime.core.saved_plan import SavedPlan
from tests.report.helpers import JSON, Page, places, plan, planned, record, rendered, report, states, write

# As the first release wrote them.
FIRST_JOB = {
    "id": "io:node.version=14",
    "component": "io",
    "suite": "io",
    "host": "cpu",
    "labels": ["self-hosted"],
    "matrix": {"node": {"version": "14"}},
    "advisory": False,
}
FIRST_PLAN = {
    "everything": None,
    "components": [{"name": "io", "reasons": ["it was asked for by name"]}],
    "jobs": [FIRST_JOB],
    "left_out": [FIRST_JOB | {"id": "net", "reason": "covered by io"}],
    "skipped": ["cuda"],
    "files": {"changed": ["a.c"], "ignored": [], "unclaimed": []},
    "notes": [],
    "head": None,
    "owed": [],
}
UNRUN = {"exit": None, "seconds": None, "log": None, "tests": None, "tail": "", "sanitizers": []}
FIRST_RECORD = {
    "version": 1,
    **FIRST_JOB,
    "state": "failed",
    "reason": "tests: 1 test failed: b",
    "needs": [],
    "queued": 1799064596.244456,
    "started": 1799064596.244826,
    "ended": 1799064596.3279839,
    "machine": {"name": "node1", "runner": "node1/1", "gpus": ["0"]},
    "reproduce": "ci-run io:node.version=14",
    "steps": [
        {"name": "cache", "state": "skipped", "reason": "it is an action, which only a workflow runs", **UNRUN},
        {
            "name": "tests",
            "state": "failed",
            "reason": "1 test failed: b",
            "exit": 0,
            "seconds": 0.005,
            "log": "2-tests.log",
            "tests": {
                "passed": 1,
                "failed": 1,
                "skipped": 0,
                "known": 0,
                "failures": [{"name": "b", "detail": "b FAILED"}],
                "known_failures": [],
                "now_passing": [],
            },
            "tail": "a PASSED\nb FAILED",
            "sanitizers": [{"tool": "memcheck", "state": "missing", "errors": None, "log": "memcheck.log"}],
        },
        {"name": "pack", "state": "not-run", "reason": "", **UNRUN},
    ],
    "artifacts": [],
    "cache": None,
}


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def step(name="tests", state="passed", **tests):
    return {"name": name, "state": state, "tests": {"passed": 3, **tests}}


def shown(folder):
    """The text of each format, without its markup."""
    results = records.load(folder)
    elements = list(ElementTree.fromstring(junit.render(results)).iter())
    return {
        "text": terminal.render(results),
        "markdown": rendered(markdown.render(results)).text,
        "html": Page(html.render(results)).text,
        "json": data.render(results),
        "junit": " ".join(text for each in elements for text in (each.text or "", *each.attrib.values())),
    }


def lacking(folder, *wanted):
    return [(form, part) for form, text in shown(folder).items() for part in wanted if part not in text]


def test_the_first_releases_files_open_whole(tmp_path):
    write(tmp_path, FIRST_PLAN, "plan.json")
    write(tmp_path / "io", FIRST_RECORD)
    (job,) = json.loads(report(tmp_path, "--format", "json").stdout)["jobs"]
    assert holds(job, FIRST_RECORD)
    assert holds(encode(reading.parse(SavedPlan, FIRST_PLAN, tmp_path)), FIRST_PLAN)
    assert lacking(tmp_path, "cache was skipped: it is an action") == []


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.integers(0, 999), JSON.filter(lambda value: value == value) | st.sampled_from(["failed", "step", 2.0, 2.5]))
def test_remembering_shapes_accepts_just_what_jsonschema_does(place, value):
    reading.parse(Record, FIRST_RECORD, "a")
    content = json.loads(json.dumps(FIRST_RECORD))
    options = list(places(content))
    holder, key = options[place % len(options)]
    holder[key] = value
    if Draft202012Validator(reading.schema(Record)).is_valid(content):
        assert reading.parse(Record, content, "a").id == content["id"]
    else:
        with pytest.raises(UserError, match=r"^a: .* (should be|is missing).*; get the file again$"):
            reading.parse(Record, content, "a")


@pytest.mark.parametrize(
    ("written", "cause", "state"),
    [
        ("passed", "running", "cancelled"),
        ("passed", "paused", "cancelled"),
        ("no-host", "running", "cancelled"),
        ("failed", "paused", "failed"),
        ("passed", "action", "unreadable"),
    ],
)
def test_a_job_that_did_not_finish_is_no_pass(tmp_path, written, cause, state):
    write(tmp_path, record("io", written, cause=cause))
    assert states(tmp_path) == {"io": state}
    assert not records.load(tmp_path).passed(skip_no_host=True)


def test_finding_no_host_does_not_clear_a_failure(tmp_path):
    write(tmp_path / "1", record("io", "failed"))
    write(tmp_path / "2", record("io", "no-host", started=200))
    assert states(tmp_path) == {"io": "failed"}


def test_every_format_has_both_ends_of_a_failed_tests_output(tmp_path):
    detail = "\n".join(["opening the device", *(f"line {n}" for n in range(500)), "Segmentation fault"])
    failed = step(state="failed", failed=1, failures=[{"name": "zero_fork", "detail": detail}])
    write(tmp_path, record("io", "failed", steps=[failed]))
    assert lacking(tmp_path, "zero_fork", "opening the device", "Segmentation fault") == []


def test_every_format_has_the_remarks_on_a_green_job(tmp_path):
    tests = step(flaky=["test_sync"], slowest=[{"name": "test_big", "seconds": 75}], part="affected", left_out=1234)
    action = {"name": "cache", "state": "skipped", "action": "actions/cache@v4"}
    use = {"seconds": 600, "busy_percent": 4.2, "peak_memory_mb": 917, "memory_mb": 81920}
    write(tmp_path, record("cuda", steps=[action, tests], gpu_use=use))
    wanted = ["flaky, passed on a retry: test_sync", "test_big", "left out 1,234 tests", "917"]
    wanted += ["(actions/cache@v4) was skipped", "hardly used it (4% busy)", "`tests`", "`split`"]
    assert lacking(tmp_path, *wanted) == []
    done = report(tmp_path)
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1] == "Passed: 1 passed; 1 job ran only a part of the tests; 1 flaky test"
    root = ElementTree.fromstring(junit.render(records.load(tmp_path)))
    assert root.find(".//testcase[flakyFailure]").get("name") == "tests: test_sync"
    assert root.get("failures") == root.get("errors") == "0"


@pytest.mark.parametrize(("seconds", "busy", "idle"), [(30, 19.9, True), (600, 20, False), (5, 0, False)])
def test_what_counts_as_a_hardly_used_gpu(tmp_path, seconds, busy, idle):
    use = {"seconds": seconds, "busy_percent": busy, "peak_memory_mb": 917, "memory_mb": 1000}
    write(tmp_path, record("cuda", steps=[step(listed=3)], gpu_use=use))
    forms = shown(tmp_path)
    assert json.loads(forms["json"])["jobs"][0]["hardly_used_gpu"] == ("`split`" in forms["text"]) == idle
    assert "`tests`" not in forms["text"]
    assert lacking(tmp_path, "917") == []


def test_the_slowest_tests_are_those_of_the_whole_run(tmp_path):
    for name, times in (("a", range(0, 20, 2)), ("b", range(1, 20, 2))):
        write(tmp_path / name, record(name, steps=[step(slowest=[{"name": f"t{n}", "seconds": n} for n in times])]))
    slowest = json.loads(shown(tmp_path)["json"])["slowest"]
    assert [test["seconds"] for test in slowest] == list(range(19, 9, -1))
    assert slowest[0] == {"job": "b", "step": "tests", "name": "t19", "seconds": 19}


def test_a_reused_job_is_green_and_a_held_one_is_not(tmp_path):
    url = "https://example.org/runs/7"
    content = {"jobs": [], "reused": [planned("io") | {"url": url}]}
    write(tmp_path, content, "plan.json")
    done = report(tmp_path)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Passed: 1 reused")
    assert url in done.stdout
    results = records.load(tmp_path)
    assert url in rendered(markdown.render(results)).links and url in Page(html.render(results)).links

    write(tmp_path, content | {"held": [planned("cuda") | {"reason": "add the label ci:run"}]}, "plan.json")
    done = report(tmp_path, "--skip-no-host")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "Incomplete: 1 held, 1 reused")
    assert lacking(tmp_path, "held", "reused", "add the label ci:run") == []
    assert ElementTree.fromstring(junit.render(records.load(tmp_path))).get("errors") == "1"


def test_reuse_hides_neither_a_failure_nor_another_plans_job(tmp_path):
    plan(tmp_path / "a", "net")
    write(tmp_path / "b", {"jobs": [], "reused": [planned("io"), planned("net")]}, "plan.json")
    write(tmp_path / "io", record("io", "failed"))
    assert states(tmp_path) == {"io": "failed", "net": "missing"}


@pytest.mark.parametrize(("second", "passed"), [("bc", True), ("b", False), ("abc", False)])
def test_shards_must_run_each_test_once(tmp_path, second, passed):
    for number, names in enumerate(["a", second], 1):
        steps = [step(listed=3, listing=fingerprint("abc"), share=fingerprint(names))]
        shard = {"number": number, "total": 2}
        write(tmp_path / str(number), record(f"io:shard={number}", matrix={}, shard=shard, steps=steps))
    results = records.load(tmp_path)
    assert report(tmp_path).returncode == (0 if passed else 1)
    assert ElementTree.fromstring(junit.render(results)).get("errors") == ("0" if passed else "1")
    assert len(lacking(tmp_path, "io: its shards did not run each test")) == (5 if passed else 0)
    assert "| suite | shard=1 | shard=2 |" in markdown.render(results)


def test_a_missing_shard_fails_the_run_even_without_a_plan(tmp_path):
    write(tmp_path, record("io:shard=1", matrix={}, shard={"number": 1, "total": 2}))
    assert not records.load(tmp_path).passed()
    assert lacking(tmp_path, "io: only 1 of its 2 shards left a record") == []


@pytest.mark.parametrize("url", ["javascript:alert(1)", 'https://a/)"><img src=x> [b](c)\n::error::\ud800'])
def test_outside_text_in_remarks_and_tables_stays_text(tmp_path, url):
    text = "::error::<script>x</script>|*c* \x00\ud800\n# big"
    steps = [step(text, flaky=[text], slowest=[{"name": text, "seconds": 1}], part="failed")]
    steps.append({"name": "a", "state": "skipped", "action": text})
    use = {"seconds": 60, "busy_percent": 0, "peak_memory_mb": 0, "memory_mb": 0}
    write(tmp_path / "a", record("a", steps=steps, gpu_use=use) | {"id": text})
    write(tmp_path, {"jobs": [], "reused": [planned("io") | {"url": url, "reason": text}]}, "plan.json")
    results = records.load(tmp_path)
    for page in (Page(html.render(results)), rendered(markdown.render(results))):
        assert not page.tags & {"script", "img", "em"}
        assert all(link.startswith(("#", "https://a/")) for link in page.links)
    assert not any(line.lstrip().startswith("::") for line in shown(tmp_path)["text"].splitlines())


def test_remarks_on_green_jobs_leave_a_comment_room_for_the_failure(tmp_path):
    steps = [step(flaky=["é" * 300], slowest=[{"name": "_" * 400, "seconds": 1}])]
    for number in range(200):
        write(tmp_path / str(number), record(f"net:n={number}", steps=steps))
    write(tmp_path / "io", record("io", "failed"))
    write(tmp_path, {"jobs": [], "reused": [planned(f"cuda:n={n}") for n in range(200)]}, "plan.json")
    text = markdown.render(records.load(tmp_path))
    assert len(text.encode()) <= markdown.MAX_BYTES
    assert all(part in text for part in ("expected 4, got 0", "200 flaky tests", "more reused jobs"))
