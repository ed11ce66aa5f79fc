"""The spec sets in benchmarks/papi, on PAPI's 399 pull requests."""

import importlib
from collections import Counter

import pytest

from ci_gen.spec.load import load
from tests.helpers import CHECKOUT, Repo

PAPI = CHECKOUT / "benchmarks/papi"
# What the framework's jobs check to be active, by runner label. They build more.
ACTIVE = {
    "gpu_nvidia": set("cuda nvml powercap net appio io stealtime coretemp lmsensors sde perf_event".split()),  # noqa: SIM905
    "gpu_amd": {"rocp_sdk", "amd_smi"},
    "infiniband": {"infiniband"},
}


@pytest.fixture(scope="module")
def savings():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(PAPI)
        yield importlib.import_module("savings")


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data/papi"


@pytest.fixture(scope="module")
def facts(savings, data):
    return savings.Facts.read(data)


@pytest.fixture(scope="module")
def replays(savings, data):
    return {name: savings.replay(data, name) for name in ("hand-written", "complete", "lean")}


def host(suite):
    return suite.stages[-1].host


def workflow_of(component):
    odd = {"cat": "cat", "framework": "papi_framework", "perf_event": "default_components"}
    return f"{odd.get(component, f'{component}_component')}_workflow.yml"


def test_hand_written_starts_the_same_workflows_and_jobs_for_each_pull_request(facts, replays):
    result = replays["hand-written"]
    ours = [(c["pr"], sorted(map(workflow_of, c["components"])), c["jobs"]) for c in result["changes"]]
    assert ours == [(request["pr"], sorted(request["workflows"]), request["jobs"]) for request in facts.pull_requests]
    assert (len(ours), result["jobs"], len(facts.misses(result))) == (399, 3566, 19)


def test_hand_written_has_the_same_labels(facts):
    components = load(PAPI / "hand-written").components.values()
    ours = {workflow_of(c.name): [(list(host(s).labels), len(s.matrix.cells)) for s in c.suites] for c in components}
    assert ours == {w["file"]: [(job["runs-on"], job["count"]) for job in w["jobs"]] for w in facts.workflows}


@pytest.mark.parametrize(("name", "most"), [("complete", 3200), ("lean", 1783)])
def test_fewer_jobs_and_no_miss(facts, replays, name, most):
    assert replays[name]["jobs"] <= most
    assert facts.misses(replays[name]) == []
    assert not any(change["everything"] for change in replays[name]["changes"])


@pytest.mark.parametrize("name", ["complete", "lean"])
def test_every_source_file_is_built_and_the_core_runs_on_all_hardware(facts, name, tmp_path):
    sources = [path for path in facts.files if path.endswith((".c", ".h", ".cu", ".cpp", ".hpp"))]
    parts = {path.split("/")[2]: path for path in sources if path.startswith("src/components/")}
    core = ["src/papi.c", "src/papi.h", "src/configure", "src/papi_events.csv", "src/libpfm4/lib/pfmlib_common.c"]
    repo = Repo(tmp_path, {"list": "".join(f'["{path}"]\n' for path in [*parts.values(), *core])})
    changes = repo.json("ci-select", "replay", "--specs", PAPI / name, "--changes", "list")["changes"]
    assert len(parts) == 37
    for part, change in zip(parts, changes, strict=False):
        assert any(part in facts.builds(suite) for suite in change["suites"]) and not change["everything"]
    labels = {suite.id: host(suite).labels for suite in load(PAPI / name).suites}
    for change in changes[len(parts) :]:
        assert {label for suite in change["suites"] for label in labels[suite]} >= ACTIVE.keys()


def test_a_suite_covers_only_what_it_builds_and_tests_on_the_same_hardware(facts):
    suites = {suite.id: suite for suite in load(PAPI / "complete").suites}
    pairs = [(suite, suites[other]) for suite in suites.values() for other in suite.covers if suite.matrix.cells[0]]
    assert len(pairs) == 18
    for suite, other in pairs:
        assert other.component in facts.builds(suite.id)
        if host(other).name != "cpu":  # compile-only
            assert set(host(other).labels) <= set(host(suite).labels)
            assert any(other.component in ACTIVE.get(label, ()) for label in host(suite).labels)
            assert other.matrix.cells == suite.matrix.cells


def test_complete_drops_jobs_only_where_they_test_nothing_more(data, tmp_path):
    options = (
        "--specs",
        PAPI / "complete",
        "--against",
        PAPI / "hand-written",
        "--changes",
        data / "pull-requests.jsonl",
    )
    less = Repo(tmp_path).json("ci-select", "replay", *options)["runs_less"]
    causes = Counter(job["cause"] for change in less for job in change["jobs"])
    assert causes.keys() == {"ignored", "covered", "unselected"}
    unselected = [change["name"] for change in less if any(job["cause"] == "unselected" for job in change["jobs"])]
    # Five changed only src/sde_lib; in two, all that a workflow saw was a README or src/examples.
    assert unselected == ["#41", "#48", "#174", "#176", "#185", "#481", "#617"]


def test_lean_is_complete_with_a_tier():
    def lines(name):
        files = (PAPI / name / "component_specs").iterdir()
        return {(file.name, line) for file in files for line in file.read_text().splitlines() if line[:1] != "#"}

    tier = "    tiers: {pull_request: reduced, merge_group: reduced, push: reduced}"
    assert lines("lean") ^ lines("complete") == {("_project.yml", tier)}
