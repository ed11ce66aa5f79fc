"""`ci-report timeline`, on real runs with reference values and on small runs whose answers are plain."""

import csv
import itertools
import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from ci_gen.cli import report
from ci_gen.report.timeline import analysis, html, terminal
from ci_gen.report.timeline.model import Run, Task
from tests.helpers import Repo


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The command, in this process so that scipy is imported once."""
    monkeypatch.chdir(tmp_path)

    def call(*args, status=0):
        monkeypatch.setattr(sys, "argv", ["ci-report", "timeline", *map(str, args)])
        code = report.main()
        out, err = capsys.readouterr()
        assert code == status, err
        return err if status else out

    return call


@pytest.fixture
def timeline(run):
    return lambda *args: json.loads(run(*args, "--format", "json"))


def stamp(seconds):
    return None if seconds is None else f"{datetime.fromtimestamp(1_800_000_000 + seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def job(name, runner, start, end, created=0, labels=("cpu",), **more):
    return {
        "name": name,
        "run_id": 1,
        "run_attempt": 1,
        "conclusion": "success",
        "created_at": stamp(created),
        "started_at": stamp(start),
        "completed_at": stamp(end),
        "labels": list(labels),
        "runner_name": runner,
        "runner_group_name": "Default",
    } | more


def saved(*jobs):
    Path("jobs.json").write_text(json.dumps({"total_count": len(jobs), "jobs": jobs}))
    return "jobs.json"


def record(id, runner, start, end, folder="results", **more):
    path = Path(folder, id, "record.json")
    path.parent.mkdir(parents=True)
    times = {"started": start, "ended": end, "machine": {"name": "node", "runner": runner}}
    path.write_text(json.dumps({"version": 1, "id": id, "state": "passed"} | times | more))


@pytest.mark.parametrize("name", ["tt-metal-10662355710.json", "tt-metal-11034942442.json"])
def test_real_github_runs_equal_the_reference(timeline, shared, name):
    folder = shared / "data/github-jobs"
    expected = json.loads((folder / "reference.json").read_text())[name]
    needs = [f"--needs={later}={earlier}" for later, earlier in expected.get("needs_by_name_prefix", {}).items()]
    found = timeline(folder / name, *needs)
    own = [runner for runner in found["runners"] if runner["self_hosted"]]
    assert found["makespan_s"] == expected["span_first_start_to_last_end_s"]
    assert found["area_bound_s"] == approx(expected["area_label_lp_s"], rel=1e-9)
    assert found["critical_path_s"] == expected.get("critical_path_s", expected["longest_job_s"])
    longest = expected.get("critical_path_ending_self_hosted_s", expected["longest_self_hosted_job_s"])
    assert found["critical_path_self_hosted_s"] == longest
    assert len(own) == expected["self_hosted_runners"]
    assert sum(runner["busy_s"] for runner in own) == expected["self_hosted_work_s"]
    assert len(found["jobs"]) == expected["jobs"] - expected["jobs_without_runner"]
    assert found["queue"]["max_s"] == expected["max_queue_s"]
    assert min(job["wait_s"] for job in found["jobs"]) == 0
    assert not any("Ignored" in note for note in found["notes"])


def test_a_starvz_trace_equals_the_reference(timeline, shared):
    expected = json.loads((shared / "data/starvz/reference.json").read_text())
    rows = list(csv.DictReader((shared / "data/starvz/lu_tasks.csv").read_text().splitlines()))

    def analysed(folder, keep):
        for row in filter(keep, rows):
            times = float(row["start"]) / 1000, float(row["end"]) / 1000
            record(row["task"], row["resource"], *times, folder, needs=row["depends_on"].split())
        return timeline(folder)

    found = analysed("all", None)
    assert found["makespan_s"] * 1000 == approx(expected["makespan_end_minus_start"])
    assert found["area_bound_s"] * 1000 == approx(expected["abe_global"])
    assert found["critical_path_s"] * 1000 == approx(expected["critical_path"])
    needs = {row["task"]: row["depends_on"].split() for row in rows}  # several chains are equally long
    assert all(earlier in needs[later] for earlier, later in itertools.pairwise(found["critical_path"]))
    for node, bound in expected["abe_per_node"].items():
        assert analysed(node, lambda row, node=node: row["node"] == node)["area_bound_s"] * 1000 == approx(bound)
    runners = analysed("late", lambda row: float(row["start"]) >= 0)["runners"]
    idle = {runner["name"]: runner["idle_percent"] for runner in runners}
    assert idle == approx(expected["idleness_percent_tasks_with_start_ge_0"], abs=0.006)


def test_one_more_runner_saves_what_whole_jobs_allow(timeline):
    found = timeline(saved(job("a", "r1", 0, 100), job("b", "r2", 0, 100), job("c", "r1", 100, 200)))
    assert (found["makespan_s"], found["area_bound_s"], found["critical_path_s"]) == approx((200, 150, 100))
    assert found["bottleneck"] == {
        "kind": "pool",
        "pool": ["cpu"],
        "one_more_runner_saves_s": 100,
        "area_bound_with_one_more_s": approx(100),
    }
    assert [(runner["name"], runner["idle_percent"]) for runner in found["runners"]] == [("r1", 0), ("r2", 50)]
    assert found["conclusion"].endswith("One more runner there would save about 1m 40s of 3m 20s.")


def test_the_saving_stops_at_the_next_bottleneck(timeline):
    gpu = [job(f"gpu {n}", "g", 100 * n, 100 * n + 100, labels=["GPU" if n else "gpu"]) for n in range(4)]
    found = timeline(saved(*gpu, job("long", "c", 0, 330)))["bottleneck"]
    assert (found["pool"], found["one_more_runner_saves_s"]) == (["gpu"], 70)


def test_a_chain_gains_nothing_from_a_runner(timeline):
    record("build", "r1", 0, 300)
    record("test", "r2", 300, 400, needs=["build", "not selected"])
    record("cuda", "", None, None, state="no-host")
    found = timeline("results")
    assert (found["critical_path"], found["critical_path_s"]) == (["build", "test"], 400)
    assert found["conclusion"].endswith('Shorten "build"; one more runner would save nothing.')
    assert found["notes"] == ["Left out 1 job (no-host): cuda."]


def test_waiting_behind_other_runs_names_the_pool(timeline):
    found = timeline(saved(job("lint", "c", 5, 60), job("cuda", "g", 3605, 4205, created=5, labels=["gpu"])))
    assert [found["bottleneck"][key] for key in ("kind", "pool", "one_more_runner_saves_s")] == ["queue", ["gpu"], 3600]


def test_the_best_split_moves_only_what_it_must(timeline):
    jobs = [job("cuda", "big", 0, 100, labels=["cpu", "gpu"]), job("io", "big", 100, 400), job("net", "small", 0, 100)]
    found = timeline(saved(*jobs))
    assert found["area_bound_s"] == approx(250)
    split = [(s["labels"], found["pools"][s["pool"]]["runners"], s["actual_s"], s["best_s"]) for s in found["split"]]
    assert split == [(["cpu"], ["small"], 100, 250), (["cpu"], ["big"], 300, 150), (["cpu", "gpu"], ["big"], 100, 100)]


def test_a_job_measured_on_two_pools_has_a_duration_on_each(timeline):
    record("io", "slow", 1000, 1400, labels=["cpu"])
    record("cuda", "fast", 1000, 1100, labels=["cpu", "gpu"])
    assert timeline("results")["area_bound_s"] == approx(250)
    record("io", "fast", 0, 100, "results/earlier", labels=["cpu"])
    # The slow runner keeps 40% of it: 0.4 * 400 = 100 + 0.6 * 100.
    assert timeline("results")["area_bound_s"] == approx(160)


def test_a_machine_with_jobs_at_once_counts_as_several_runners(timeline):
    for name, start in (("a", 0), ("b", 0), ("c", 10)):
        record(name, "", start, start + 10)
    found = timeline("results")
    assert ([runner["name"] for runner in found["runners"]], found["area_bound_s"]) == (["node", "node #2"], approx(15))


@pytest.mark.parametrize("prefix", ["{} / ", ""])
def test_dependencies_come_from_the_manifest(timeline, tmp_path, prefix):
    spec = "host: cpu\npaths: src/**\nsteps: [{run: make}, {run: make test}]\n"
    specs = {"lib": spec + "split: {host: cpu, files: out}\nneeds: lint", "lint": spec, "docs": spec + "needs: lint"}
    Repo(tmp_path).specs(**specs).generate()
    (tmp_path / "src").mkdir()

    def path(docs_end, cell):
        names = [
            ("lib", "lib-build (a / b)"),
            ("lib", "lib-build (no)"),
            ("lib", f"lib ({cell})"),
            ("docs", "docs"),
            ("lint", "lint"),
        ]
        times = [(10, 60), (10, 110), (110, 310), (110, docs_end), (10, 10)]
        jobs = [job(prefix.format(c) + name, name, *time) for (c, name), time in zip(names, times, strict=True)]
        source = saved(job("select", "s", 0, 10), *jobs, job("gate", "s", 400, 405))
        return timeline("-C", tmp_path / "src", Path(source).resolve())["critical_path_s"]

    assert path(120, "a / b") == path(120, "gcc, a / b") == 10 + 50 + 200 + 5
    assert path(400, "a / b") == 10 + 290 + 5

    record("lib-build:debug=yes", "r1", 0, 50)
    record("lib-build:debug=no", "r2", 0, 100)
    record("lib:cc=gcc,debug=yes", "r1", 100, 300)
    assert timeline("results")["critical_path"] == ["lib-build:debug=yes", "lib:cc=gcc,debug=yes"]


def test_a_prefix_names_whole_parts_first(run, timeline):
    source = saved(job("build / x", "a", 0, 10), job("build-docs", "b", 0, 50), job("tests (1)", "a", 50, 150))
    assert timeline(source, "--needs", "test=build")["critical_path"] == ["build / x", "tests (1)"]
    assert timeline(source, "--needs", "test=bui")["critical_path"] == ["build-docs", "tests (1)"]
    assert "did you mean 'build'?" in run(source, "--needs", "test=biuld", status=2)


def test_a_dependency_that_the_times_disprove_is_ignored(timeline):
    found = timeline(saved(job("a", "r1", 0, 100), job("b", "r2", 0, 90)), "--needs", "b=a")
    assert found["critical_path_s"] == 100
    assert "Ignored a dependency of 1 job" in found["notes"][0]


def test_a_cycle_is_an_error(run):
    record("a", "r", 0, 0, needs=["b"])
    record("b", "r", 0, 0, needs=["a"])
    assert "wait for each other" in run("results", status=2)


@pytest.mark.parametrize("listing", ["all", "latest"])
def test_attempts_are_kept_apart(run, timeline, listing):
    first = [job("a", "r1", 0, 100), job("b", "r2", 0, 40, conclusion="failure")]
    second = [job("a", "r1", 0, 100, 9000, run_attempt=2), job("b", "r2", 9010, 9060, 9000, run_attempt=2)]
    source = saved(*second, *(first if listing == "all" else []))
    found = timeline(source)
    assert (found["makespan_s"], [job["name"] for job in found["jobs"]]) == (50, ["b"])
    assert "attempt 2" in found["notes"][0]
    assert timeline(source, "--attempt", 1)["makespan_s"] == 100
    assert "no attempt 3, only 1, 2" in run(source, "--attempt", 3, status=2)


def test_jobs_that_did_not_run_are_named_and_left_out(timeline):
    found = timeline(
        saved(
            job("hosted", "big-ubuntu", 0, 10, 20, runner_group_name="GitHub Actions"),
            job("starved", None, 0, 86400, labels=["gpu"], conclusion="cancelled"),
            job("running", "r", 0, None, conclusion=None),
        )
    )
    assert (found["makespan_s"], found["area_bound_s"], found["queue"]["max_s"]) == (10, 0, 0)
    assert found["notes"][:2] == [
        "Left out 1 job (got no runner with gpu): starved.",
        "Left out 1 job (no start or end): running.",
    ]


JOBS = [job("é", "r1", 0, 100), job("b", "r2", 0, 100), job("c", "r1", 100, 200)]
PAGES = [{"total_count": 3, "jobs": JOBS[:2]}, {"total_count": 3, "jobs": JOBS[2:]}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("documents", "between"),
    [(PAGES, ""), ([PAGES], ""), (JOBS, "\r\n"), ([JOBS[:2], JOBS[2:]], "\n"), (PAGES + PAGES, "\n")],
    ids=["paginate", "slurp", "jq-each", "jq-lists", "appended-twice"],
)
def test_every_way_that_gh_saves_a_run(timeline, documents, between, encoding):
    Path("saved").write_text(between.join(json.dumps(d, ensure_ascii=False) for d in documents), encoding)
    assert timeline("saved") == timeline(saved(*JOBS))


def test_standard_input(tmp_path):
    command = [Path(sys.executable).with_name("ci-report"), "timeline", "-"]
    done = subprocess.run(command, input=json.dumps(PAGES), capture_output=True, encoding="utf-8", cwd=tmp_path)
    assert done.stdout.startswith("makespan        3m 20s")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no jobs"),
        ('{"jobs":\n[', "bad.json:2: damaged"),
        ("[" * 100_000, "nested too deeply"),
        (PAGES[0], "only 2 of the run's 3 jobs; save it with: gh api --paginate"),
        ({"message": "Not Found"}, "not GitHub's list"),
        ({"jobs": [{"name": "a", "startedAt": stamp(0)}]}, "not GitHub's list"),
        ([job("a", "r", 0, 1, started_at="02/01/2027")], "not ISO 8601"),
        ({"jobs": [job("a", "r", 0, 1) | {"labels": "cpu"}]}, "jobs.0.labels should be a list"),
        ([job("a", "r", 0, 1), job("a", "r", 5, 6, run_id=2)], "mixes the runs 1, 2"),
        ([job("a", None, 0, 0, conclusion="skipped")], "no job in bad.json ran"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_explained(run, content, message):
    Path("bad.json").write_text(content if isinstance(content, str) else json.dumps(content))
    assert message in run("bad.json", status=2)


def test_a_damaged_record_is_an_error(run):
    record("a", "r", 0, 1)
    record("b", "r", 0, "soon")
    assert "results/b/record.json: ended should be a number" in run("results", status=2)


def test_the_source_is_never_overwritten(run):
    before = Path(saved(*JOBS)).read_text()
    assert "overwrite" in run("jobs.json", "-o", "./jobs.json", status=2)
    assert Path("jobs.json").read_text() == before


def test_the_chart_draws_jobs_and_bounds_to_scale(run):
    name = "::x<script>&\x1b"
    text = run(saved(*JOBS[:2], job(name, name, 100, 200, labels=[name]), job("d", "r1", 100, 180)), "-o", "page.html")
    assert not re.search(r"^\s*::|\x1b", text, re.MULTILINE)
    page = Path("page.html").read_text("utf-8")
    assert "<script" not in page
    svg = ElementTree.fromstring(re.search("<svg.*</svg>", page, re.DOTALL)[0])
    lane = svg.find("rect[@class='lane']")

    def seconds(x):
        return round((float(x) - float(lane.get("x"))) / float(lane.get("width")) * 200)

    bars = {bar.findtext("title").split()[0]: seconds(bar.get("x")) for bar in svg.findall("rect[title]")}
    assert bars == {"é": 0, "b": 0, "d": 100, "::x<script>&\\x1b": 100}
    assert [seconds(svg.find(f"line[@class='{kind}']").get("x1")) for kind in ("area", "path")] == [140, 100]


@st.composite
def runs(draw):
    """A run that could have happened: one job at a time on a runner, each after what it needs."""
    tasks, free = [], {}
    for number in range(draw(st.integers(1, 9))):
        runner = draw(st.sampled_from("wxyz"))
        needs = draw(st.lists(st.sampled_from(tasks), max_size=2)) if tasks else []
        ready = max((task.end for task in needs), default=0)
        start = max(ready, free.get(runner, 0)) + draw(st.sampled_from([0, 0, 3, 500]))
        free[runner] = start + draw(st.sampled_from([0, 0.001, 1, 7, 60, 90_000]))
        labels, name = draw(st.frozensets(st.sampled_from("abc"))), str(number)
        links = {"groups": (name,), "needs": tuple(task.name for task in needs)}
        tasks.append(Task(name, "passed", runner, labels, start, free[runner], ready, **links))
    return tasks


@settings(max_examples=120)
@given(runs())
def test_the_bounds_agree_with_brute_force(tasks):
    found = analysis.analyse(Run(tuple(reversed(tasks))))
    has = {task.runner: frozenset().union(*(t.labels for t in tasks if t.runner == task.runner)) for task in tasks}
    # The area bound is the most that any set of runners is left with, of the work that only they can do.
    area = max(
        sum(task.seconds for task in tasks if {r for r in has if task.labels <= has[r]} <= set(some)) / size
        for size in range(1, len(has) + 1)
        for some in itertools.combinations(has, size)
    )
    chains = {}
    for task in tasks:
        chains[task.name] = task.seconds + max((chains[name] for name in task.needs), default=0)
    assert found.area_bound == approx(area, rel=1e-6)
    assert found.critical_seconds == approx(max(chains.values()))
    assert max(area, found.critical_seconds + found.bottleneck.saving) <= found.makespan + 1e-6
    assert sum(share.best for share in found.split) == approx(sum(task.seconds for task in tasks), abs=0.05)
    for index, pool in enumerate(found.pools):
        assert sum(share.best for share in found.split if share.pool == index) <= area * len(pool.runners) + 0.05
    assert "The bottleneck is" in terminal.render(found)
    assert "The bottleneck is" in html.render(found)
