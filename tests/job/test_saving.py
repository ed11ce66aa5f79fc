"""Split builds, the compiler cache and benchmarks."""

import os
import shutil

import pytest

from tests.helpers import BIN
from tests.job.jobs import Suite

MAKEFILE = "out/tool: source\n\tmkdir -p out/empty; echo 'echo ran' > $@; chmod 750 $@; ln -s $$PWD/$@ out/.link\n"


@pytest.fixture
def halves(tmp_path):
    def make(build, test, **split):
        builder = Suite(tmp_path / "one", {"Makefile": MAKEFILE, "source": ""})
        builder.define({"run": build}, {"run": test}, split={"host": "builder", "files": "out", **split})
        tester = Suite(shutil.copytree(builder.root, tmp_path / "two"))
        tester.results = builder.results
        record = builder.job("--handover", "../builds", build=True)
        (tester.root / "source").touch()  # checked out after the build
        shutil.rmtree(builder.root / "out", ignore_errors=True)
        return record, tester.job("--handover", "../builds")

    return make


def test_modes_links_and_freshness_survive(halves):
    test = "[[ $(stat -c %a out/tool) == 750 && -L out/.link && -d out/empty ]]; out/.link; make -q"
    assert [record["state"] for record in halves("make", test)] == ["passed", "passed"]


def test_a_build_that_is_bound_to_its_path_is_refused(halves):
    _, record = halves("make; pwd > out/where", "true")
    assert (record["state"], record["steps"][0]["state"]) == ("failed", "not-run")
    assert "which out/where mentions" in record["reason"]


def test_unless_it_is_declared_relocatable(halves):
    assert halves("make; pwd > out/where", "true", relocatable=True)[1]["state"] == "passed"


@pytest.mark.parametrize("build", ["make; false", "true"])
def test_no_build_no_pass(halves, build):
    assert [record["state"] for record in halves(build, "true")] == ["failed", "not-run"]


def test_by_hand_one_script_runs_both_halves(suite):
    suite.define({"run": "touch out"}, {"run": "test -f out"}, split={"host": "builder", "files": "out"})
    assert suite.job()["state"] == "passed"


def test_the_compiler_cache(tmp_path, ccache):
    def build(workspace, event, ref="refs/heads/main"):
        suite = Suite(tmp_path / workspace, {"a.c": "int a;"}).define({"run": "gcc -g -c $PWD/a.c"}, ccache=str(store))
        path = f"{ccache.parent}:{os.environ['PATH']}"
        cache = suite.job(env={"GITHUB_EVENT_NAME": event, "GITHUB_REF": ref, "PATH": path})["cache"]
        return cache["hits"], cache["misses"]

    store = tmp_path / "cache"
    assert [build("one", "pull_request"), build("one", "pull_request")] == [(0, 1), (1, 0)]
    assert build("one", "push", "refs/heads/topic") == (0, 1)
    assert not list(store.glob("*/trusted"))
    assert [build("one", "push"), build("one", "schedule")] == [(0, 1), (1, 0)]


def test_a_compiler_that_a_build_remembered_is_still_there(suite, ccache):
    suite.define({"run": "[[ -f cc ]] || type -P gcc > cc; $(<cc) --version"}, ccache=True)
    env = {"PATH": f"{ccache.parent}:{os.environ['PATH']}"}
    assert [suite.job(env=env)["state"] for _ in "12"] == ["passed"] * 2
    assert "/ci-gen/ccache/" in suite.read("cc")


RESULT = """\
import json, os, random, sys
seconds, value = map(float, open("built").read().split())
row = {"name": "k", "run_type": "iteration", "iterations": 1, "time_unit": "s"}
row |= dict.fromkeys(("real_time", "cpu_time"), seconds * random.uniform(1, 1.01))
json.dump({"context": {}, "benchmarks": [row]}, open(os.environ["CI_BENCH_DIR"] + "/r.json", "w"))
print("side", seconds)
"""


def benchmarked(suite, build="cp source built", matrix=None, **against):
    step = {"run": f"{BIN}/python result.py", "benchmark": {"runs": 3, **against}}
    return suite.write({"result.py": RESULT, "source": "1 0", ".gitignore": "built"}).define(
        {"run": build}, step, matrix=matrix
    )


def test_a_benchmark_takes_turns_with_its_base(suite):
    benchmarked(suite, revision="base").commit()
    suite.git("checkout", "-q", "-b", "feat")
    suite.commit("other")
    assert suite.job()["state"] == "passed"
    record = suite.write({"source": "2 0"}).job()
    assert [line[5] for line in record["output"].splitlines() if line.startswith("side")] == list("122112")
    assert (record["state"], "slower" in record["output"]) == ("failed", True)
    assert record["artifacts"][0].endswith(".html")


def test_a_benchmark_fetches_its_base_in_actions(suite, tmp_path):
    benchmarked(suite, revision="base").commit()
    suite.git("config", "uploadpack.allowFilter", "true")
    suite.git("checkout", "-q", "-b", "feat")
    suite.write({"source": "2 0"}).commit()
    suite.git("clone", "-q", "--depth=1", suite.root.as_uri(), str(tmp_path / "clone"))
    clone = Suite(tmp_path / "clone")
    clone.results = suite.results
    assert "do not match" in clone.job(env={"GITHUB_ACTIONS": "true"})["reason"]


@pytest.mark.parametrize(("gpu", "state"), [(0.5, "passed"), (3, "failed")])
def test_one_cell_against_another(suite, gpu, state):
    matrix = {"device": {"cpu": "1 0", "gpu": f"{gpu} 0"}}
    benchmarked(suite, 'echo "${BUILD_FLAGS[@]}" > built', matrix, cell={"device": "cpu"})
    assert suite.job("device=gpu")["state"] == state


def test_the_reference_never_reuses_the_changes_build(suite):
    build = 'cd "$GITHUB_WORKSPACE"; [[ -f built ]] || echo "${BUILD_FLAGS[@]}" > built'
    benchmarked(suite, build, {"device": {"cpu": "1 0", "gpu": "9 0"}}, cell={"device": "cpu"}).commit()
    for _ in "12":
        assert "do not match" in suite.job("device=gpu", env={"GITHUB_WORKSPACE": suite.root})["reason"]


def test_the_reference_has_its_own_submodules(suite, tmp_path):
    library = Suite(tmp_path / "library", {"source": "1 0"})
    library.commit()
    benchmarked(suite, "cp ext/source built", revision="base").commit()
    suite.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "ext")
    suite.commit()
    assert "do not match" in suite.write({"ext/source": "2 0"}).job()["reason"]


def test_against_a_folder(suite, tmp_path):
    benchmarked(suite, folder=str(tmp_path / "weekly"))
    assert "cannot be compared" in suite.job()["reason"]
    shutil.copytree(next(suite.results.glob("*/*.bench/current")), tmp_path / "weekly")
    assert [suite.write({"source": f"{n} 0"}).job()["state"] for n in (1, 2)] == ["passed", "failed"]
