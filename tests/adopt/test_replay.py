"""`ci-select replay`, on real repositories."""

import json
import subprocess
import sys

import pytest

WITH_PUSHES = "hosts: {cpu: {labels: [self-hosted, cpu]}, gpu: {labels: [self-hosted, gpu]}}\nignore: '**.md'\n"
HOSTS = WITH_PUSHES + "on: {push: false}\n"
NET = "{paths: net/**, host: cpu, matrix: {debug: [yes, no]}}"
CUDA = "{paths: cuda/**, host: gpu, matrix: {debug: [yes, no], shlib: [with, without]}}"


@pytest.fixture
def project(repo):
    repo.specs(HOSTS, net=NET, cuda=CUDA).commit("net/a.c", "cuda/a.cu")
    return repo


def replay(repo, *args, **options):
    return repo.json("ci-select", "replay", *args, **options)


def listed(repo, *changes):
    repo.write({"changes.jsonl": "".join(json.dumps(change) + "\n" for change in changes)})
    return "--changes", "changes.jsonl"


def jobs(result):
    return [(change["pr"], change["jobs"]) for change in result["changes"]]


def land(repo, path, message, written, committed):
    repo.write({path: message})
    repo.git("add", "-A")
    dates = {"GIT_AUTHOR_DATE": f"{written} +0000", "GIT_COMMITTER_DATE": f"{committed} +0000"}
    repo.run("git", "commit", "-qm", message, env=dates)


def test_a_merge_counts_only_what_it_brought(project):
    project.git("switch", "-qc", "topic")
    project.commit("net/a.c")
    project.git("switch", "-q", "main")
    project.commit("cuda/a.cu", message="Squashed (#7)")
    project.git("switch", "-q", "topic")
    project.git("merge", "-q", "main", "-m", "Catch up")
    project.commit("net/b.c")
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-ff", "topic", "-m", "Merge pull request #8 from fork/topic")
    result = replay(project)
    assert jobs(result) == [(7, 4), (8, 2)]
    assert result["hosts"] == {"gpu": {"jobs": 4, "seconds": None}, "cpu": {"jobs": 2, "seconds": None}}
    assert {name: cost["jobs"] for name, cost in result["components"].items()} == {"cuda": 4, "net": 2}


def test_the_push_after_a_merge_runs_only_what_is_not_reused(project):
    project.specs(WITH_PUSHES).commit()
    for number, on_main in enumerate([None, "README.md", "net/a.c", None], 1):
        project.git("switch", "-qC", "topic")
        head = project.commit("cuda/a.cu")
        project.git("switch", "-q", "main")
        if on_main:
            project.commit(on_main)
        project.git("merge", "-q", "--squash" if number == 4 else "--no-ff", "--no-commit", "topic")
        project.commit(message=f"Land (#{number})")
    result = replay(project, "--by", "pull-request")
    assert jobs(result) == [(1, 4), (2, 4), (3, 8), (4, 8)]
    assert (result["runs"]["push"]["jobs"], result["reused"]["jobs"]) == (8, 8)
    assert "Up to 4 jobs after merges would be reused" in result["notes"][-1]
    project.git("update-ref", "refs/pull/4/head", head)
    text = project.run("ci-select", "replay", "--by", "pull-request").stdout
    assert "Pull requests: 16 jobs; pushes after merges: 4 jobs.\n\nNot run, as reused: 12 jobs." in text
    assert replay(project, "--by", "pull-request", "--event", "pull_request")["jobs"] == 16
    assert replay(project.specs(WITH_PUSHES + "reuse: false"), "--by", "pull-request")["jobs"] == 32


@pytest.mark.parametrize(("hold", "gpu"), [("", 12), (", hold: draft", 4), (", hold: label", 4)])
def test_drafts_cost_only_the_hosts_that_do_not_hold(project, hold, gpu):
    project.specs(WITH_PUSHES.replace("gpu]", "gpu]" + hold))
    result = replay(project, *listed(project, {"paths": ["cuda/a.cu", "net/a.c"], "since_head": []}), "--drafts", 2)
    assert {host: cost["jobs"] for host, cost in result["hosts"].items()} == {"gpu": gpu, "cpu": 6}
    assert result["held"]["jobs"] == 12 - gpu


def test_direct_pushes_among_pull_requests_are_left_out_aloud(project):
    for message in ("One (#1)", "Fix #1 by hand", "Two (#2)"):
        project.commit("net/a.c", message=message)
    assert jobs(replay(project)) == [(1, 2), (2, 2)]
    assert "Left out: 1 landing naming no pull request" in project.run("ci-select", "replay").stdout
    assert jobs(replay(project, "--by", "landing")) == [(1, 2), (None, 2), (2, 2)]


def test_commits_rebased_together_are_one_change(project):
    day = 1_900_000_000
    land(project, "net/a.c", "first", day - 900, day)
    land(project, "cuda/a.cu", "second", day - 800, day + 1)
    land(project, "net/a.c", "a week later", day - 700, day + 600_000)
    assert jobs(replay(project)) == [(None, 6), (None, 2)]
    assert jobs(replay(project, "--by", "commit")) == [(None, 2), (None, 4), (None, 2)]
    assert jobs(replay(project, "--since", "2030-03-21")) == jobs(replay(project, "-n", 1)) == [(None, 2)]
    assert jobs(replay(project, "HEAD~3..HEAD~1")) == [(None, 6)]


def test_moves_odd_names_and_empty_commits(project):
    project.git("mv", "net/a.c", "cuda/moved.c")
    project.commit(message="\x1b[31mMove (#1)")
    project.commit(message="Nothing (#2)")
    project.commit("net/:é\n.c", message="Odd (#3)")
    project.commit(":stray\x1b", message="Stray (#4)")
    project.git("config", "diff.renames", "copies")
    assert jobs(replay(project)) == [(1, 6), (2, 0), (3, 2), (4, 6)]
    text = project.run("ci-select", "replay").stdout
    assert "no component claims :stray\\x1b" in text and "\x1b" not in text


def test_a_project_in_a_subfolder(repo):
    repo.write({"lib/component_specs/_project.yml": HOSTS, "lib/component_specs/net.yml": NET}).commit()
    repo.commit("lib/net/a.c", message="In (#1)")
    repo.commit("net/a.c", message="Out (#2)")
    result = replay(repo, "-C", "lib", "--against", "HEAD~1")
    assert jobs(result) == jobs(result["against"]) == [(1, 2), (2, 0)]


def test_the_edge_of_a_shallow_clone_is_no_change(project, tmp_path):
    for number in (1, 2, 3):
        project.commit("net/a.c", message=f"Change (#{number})")
    project.git("clone", "-q", "--depth=2", project.root.as_uri(), str(tmp_path / "shallow"))
    result = replay(project, "-C", tmp_path / "shallow")
    assert jobs(result) == [(3, 2)]
    assert "shallow" in result["notes"][0]


def test_each_pull_request_gets_the_cells_that_ci_select_gives_it(project):
    project.specs(None, cuda=CUDA[:-1] + ", tiers: {pull_request: reduced}}")
    changes = listed(project, *({"pr": pr, "paths": ["cuda/a.cu"]} for pr in (10, 13)))
    everything = {job["id"] for job in project.plan("--all")["jobs"] if job["component"] == "cuda"}
    less = replay(project, *changes, "--against", "HEAD")["runs_less"]
    for pr, change in zip((10, 13), less, strict=True):
        chosen = {job["id"] for job in project.plan("--files", "cuda/a.cu", "--pr", pr)["jobs"]}
        assert {job["id"]: job["cause"] for job in change["jobs"]} == dict.fromkeys(everything - chosen, "tier")
    assert less[0]["jobs"] != less[1]["jobs"]
    assert replay(project, *changes, "--label", "ci:full")["jobs"] == 8
    assert project.json("ci-select", "--event", "push", "replay", *changes)["jobs"] == 8


def test_a_comparison_says_why_each_job_is_gone(project):
    project.specs(
        HOSTS.replace("'**.md'", "['**.md', '**.txt']") + "unclaimed: nothing",
        cuda=CUDA[:-1] + ", covers: net}",
        net=NET.replace("net/**", "net/*"),
    )
    paths = (["net/a.c", "cuda/a.cu"], ["net/a.txt"], ["net/deep/a.c"], ["cuda/a.cu"])
    options = *listed(project, *({"pr": pr, "paths": p} for pr, p in enumerate(paths))), "--against", "HEAD"
    result = replay(project, *options)
    causes = {change["name"]: [job["cause"] for job in change["jobs"]] for change in result["runs_less"]}
    assert causes == {"#0": ["covered"] * 2, "#1": ["ignored"] * 2, "#2": ["unselected"] * 2}
    assert (result["jobs"], result["against"]["jobs"], result["saved"]["jobs"]) == (8, 14, 6)
    assert "| cpu | 0 | 6 | -100.0% |" in project.run("ci-select", "replay", *options, "--format", "markdown").stdout


def test_renamed_suites_and_hosts_and_more_axes_lose_nothing(project):
    other = {"_project": "hosts: {x: {labels: [GPU, self-hosted]}}\non: {push: false}"}
    other["old"] = "{paths: cuda/**, host: x, matrix: {name: [cuda], debug: [yes, no]}}"
    project.write({f"other/component_specs/{name}.yml": text for name, text in other.items()})
    result = replay(project, *listed(project, ["cuda/a.cu"]), "--against", "other")
    assert result["runs_less"] == []
    assert list(result["against"]["hosts"]) == ["gpu"]


def test_more_jobs_elsewhere_do_not_hide_a_lost_one(project):
    project.specs(None, cuda=CUDA.replace("cuda/**", "net/**"), net=NET.replace("net/**", "cuda/**"))
    result = replay(project, *listed(project, ["net/a.c"]), "--against", "HEAD")
    assert result["saved"]["jobs"] == -2
    assert [job["id"] for job in result["runs_less"][0]["jobs"]] == ["net:debug=yes", "net:debug=no"]


TIMES = """
    times:
      - {step: build, seconds: 30}
      - {step: test, seconds: 50}
      - {step: test, when: {shlib: with}, seconds: 1}
      - {step: test, suite: "n*", seconds: 5}
      - {step: send, seconds: 7}
      - {step: receive, seconds: 2}
"""


def test_stated_times_price_a_split(project):
    project.specs(None, cuda=CUDA[:-1] + ", split: {host: cpu}}").write({"times.yml": TIMES})
    result = replay(project, *listed(project, ["cuda/a.cu", "net/a.c"]), "--times", "times.yml", "--against", "HEAD")
    seconds = [{host: cost["seconds"] for host, cost in side["hosts"].items()} for side in (result["against"], result)]
    assert seconds == [{"gpu": 4 * 30 + 102, "cpu": 70}, {"gpu": 4 * 2 + 102, "cpu": 70 + 4 * 37}]
    assert (result["runs_less"], result["notes"], result["saved"]["seconds"]) == ([], [], -36)


def test_a_job_without_a_time_is_never_taken_as_free(project):
    project.specs(None, net=NET[:-1] + ", steps: [{name: build, run: a}, {name: lint, run: b}]}")
    project.write({"times.yml": TIMES})
    result = replay(project, *listed(project, ["cuda/a.cu", "net/a.c"]), "--times", "times.yml")
    assert (result["seconds"], result["hosts"]["cpu"]["seconds"], result["hosts"]["gpu"]["seconds"]) == (
        None,
        None,
        222,
    )
    assert "the step 'lint' of net" in result["notes"][0]


@pytest.mark.parametrize("split", ["", ", split: {host: cpu, files: out}"])
def test_real_records_price_both_layouts(repo, tmp_path, split):
    spec = "{paths: a/**, host: gpu, steps: [{name: make, run: 'sleep 0.2; touch out'}, {name: check, run: ls out}]%s}"
    repo.specs(HOSTS, a=spec % split).generate().commit("a/a.c")
    repo.run("ci-run", "--all", "--results", tmp_path / "results")
    records = [json.loads(path.read_text()) for path in (tmp_path / "results").glob("*/record.json")]
    steps = {step["name"]: step["seconds"] for record in records for step in record["steps"]}
    options = *listed(repo, ["a/a.c"], ["a/a.c"]), "--records", tmp_path / "results"
    assert replay(repo, *options)["seconds"] == pytest.approx(
        2 * sum(r["ended"] - r["started"] for r in records), abs=0.02
    )
    repo.specs(None, a=spec % ("" if split else ", split: {host: cpu, files: out}"))
    result = replay(repo, *options)
    if split:
        assert result["seconds"] == pytest.approx(2 * (steps["make"] + steps["check"]))
    else:
        moved = result["hosts"]["cpu"]["seconds"] - result["hosts"]["gpu"]["seconds"]
        assert moved == pytest.approx(2 * (steps["make"] - steps["check"]))
        assert "taken as free" in result["notes"][0]


CLEAN = '{"pr": 1, "paths": ["net/é.c"]}\n{"pr": 2, "paths": ["cuda/a.cu"]}\n'
GH = [{"number": 1, "files": [{"path": "net/é.c"}]}, {"number": 2, "files": [{"path": "cuda/a.cu"}]}]


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("utf-16"),
        CLEAN.replace("\n", "\n\ufeff").encode(),
        CLEAN.replace("1", '"#1"').replace("net/", "./net//").rstrip().encode(),
        json.dumps(GH, indent=2).encode(),
        f"```json\n# exported\n{CLEAN}```".encode(),
    ],
)
def test_lists_as_people_save_them(project, data):
    with (project.write({"list": data}).root / "list").open("rb") as file:
        assert jobs(replay(project, "--changes", "-", stdin=file)) == [(1, 2), (2, 4)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (CLEAN + '{"pr": 3, "paths": ["a', "list:3:21: not JSON (Unterminated string"),
        ('{"paths": ["a", ]}', "a comma before a closing bracket"),
        (CLEAN.encode("latin-1"), "list:1: the file is not UTF-8"),
        (CLEAN + '{"pr": 3}', 'line 3: there is no list of "paths"'),
        ('{"paths": "net/a.c"}', 'no list of "paths"'),
        ('{"paths": [null]}', "null is not a path"),
        ('{"paths": ["net\\\\a.c"]}', "write it from the project root, with /"),
        ('{"paths": ["net\\tests.c"]}', "write it from the project root, with /"),
        ('{"paths": ["/home/net/a.c"]}', "write it from the project root"),
        ('{"pr": "soon", "paths": []}', "not a pull request's number"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
        ("\n", "holds no change"),
    ],
)
def test_bad_lists(project, data, message):
    project.write({"list": data})
    assert message in project.run("ci-select", "replay", "--changes", "list", status=2).stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["replay", "nowhere"], "git rev-list failed"),
        (["replay", "HEAD..HEAD"], "has no change to replay"),
        (["replay", "--since", "last week"], "invalid date"),
        (["replay", "-n", "0"], "invalid positive"),
        (["replay", "--against", "nowhere"], "is no folder and no revision"),
        (["replay", "--against", "net"], "holds no component_specs/"),
        (["replay", "--against", ""], "empty argument"),
        (["replay", "--times", "times.yml"], "times.yml:1:22: error"),
        (["replay", "--records", "net"], "holds no record.json"),
        (["replay", "HEAD", "--changes", "list"], "takes no range"),
        (["--base", "main", "replay"], "replay takes its changes from a range"),
    ],
)
def test_bad_usage(project, args, message):
    project.write({"times.yml": "times: [{step: test, second: 3}]"}).commit("net/a.c")
    assert message in project.run("ci-select", *args, status=2).stderr


def test_selecting_does_not_load_replay():
    code = "import sys, ci_gen.cli.select; print([m for m in sys.modules if m.startswith(('ci_gen.adopt', 'ruamel'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


WORKFLOW = """
    on: {pull_request: {paths: [cuda/**, net/**], branches: [main]}}
    jobs:
      all:
        runs-on: [self-hosted, gpu]
        strategy: {matrix: {debug: [yes, no], shlib: [with, without], exclude: [{debug: no, shlib: with}]}}
        steps: [{run: make}]
      lint: {if: github.actor != 'bot', runs-on: ubuntu-latest, steps: [{run: lint}]}
"""


def test_against_hand_written_workflows_even_once_they_are_gone(project):
    release = "on: release\njobs: {a: {runs-on: x, steps: [{run: a}]}}"
    project.write({".github/workflows/old.yml": WORKFLOW, ".github/workflows/release.yml": release}).commit()
    changes = listed(project, ["cuda/a.cu"], ["net/a.c"], ["component_specs/_project.yml"])
    result = replay(project, *changes, "--against", ".github/workflows")
    assert jobs(result["against"]) == [(None, 4), (None, 4), (None, 0)]
    assert {host: cost["jobs"] for host, cost in result["against"]["hosts"].items()} == {"gpu": 6, "ubuntu-latest": 2}
    assert [len(change["jobs"]) for change in result["runs_less"]] == [1, 4]
    assert "release.yml is not counted" in result["notes"][0] and "`if` says: old/lint" in result["notes"][1]
    project.git("rm", "-rq", ".github")
    assert replay(project, *changes, "--against", "HEAD:.github/workflows")["runs_less"] == result["runs_less"]
    assert replay(project, *changes, "--specs", "HEAD:.github/workflows", "--event", "push")["jobs"] == 0
