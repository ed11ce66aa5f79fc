"""No suite is missed: a claim counts only if it leads to a test, and nothing takes another's tests away."""

import pytest

from tests.helpers import HOSTS, ids, names

STEP = "host: cpu\nsteps: {run: make}\n"


@pytest.mark.parametrize(
    "idle",
    ["events: schedule", "events: push", "manual: true", "advisory: true", "github: {continue-on-error: true}"],
)
def test_a_suite_that_cannot_fail_this_run_claims_nothing(repo, idle):
    repo.specs(HOSTS + "schedule: 0 3 * * *", lib=STEP + "paths: src/**", other=f"{STEP}paths: '**'\n{idle}")
    plan = repo.plan("--files", "Makefile")
    assert (plan["everything"], "lib" in ids(plan)) == ("no component claims Makefile", True)


def test_a_claim_counts_through_a_dependant(repo):
    repo.specs(headers=STEP + "paths: inc/**\nmanual: true", user=STEP + "depends-on: headers", other=STEP + "paths: o")
    assert ids(repo.plan("--files", "inc/a.h")) == ["user"]


@pytest.mark.parametrize(("paths", "everything"), [("src/**", False), ("'**'", True)])
def test_files_that_an_event_leaves_out(repo, paths, everything):
    repo.specs(a=f"{STEP}paths: {paths}\non: {{pull_request: {{paths: src/sub/**}}}}", b=STEP + "paths: b/**")
    assert bool(repo.plan("--files", "src/a.c")["everything"]) == everything


TEMPLATES = """templates:
  gpu: {paths: src/gpu/**, host: cpu, steps: {run: a}}
  cpu: {paths: [src/**, "!src/gpu/**"], host: cpu, steps: {run: b}}
  cpu-paths: {paths: [src/**, "!src/gpu/**"]}
  no-notes: {paths: "!**.txt"}
  longer: {extends: gpu, steps: [{run: a}, {run: c}]}
  on-cpu: {extends: gpu, env: {A: 1}}
  both: {suites: {x: {extends: gpu}}}
  again: {suites: {x: {extends: cpu}}}
"""


@pytest.mark.parametrize(
    ("spec", "path", "selected"),
    [
        ("suites: {one: {extends: gpu}, two: {extends: cpu}}", "src/gpu/k.cu", True),
        ("extends: [gpu, cpu-paths]", "src/gpu/k.cu", True),
        ("extends: cpu-paths\nsuites: {one: {extends: gpu}}", "src/gpu/k.cu", True),
        ("extends: gpu\npaths: '!src/gpu/old/**'", "src/gpu/old/k.cu", False),
        ("extends: [gpu, no-notes]", "src/gpu/notes.txt", False),
    ],
)
def test_an_exclusion_reaches_only_what_it_is_laid_over(repo, spec, path, selected):
    repo.specs(HOSTS + TEMPLATES, a=spec, lint=STEP + "paths: '**'")
    assert ("a" in names(repo.plan("--files", path))) == selected


@pytest.mark.parametrize(
    ("extends", "refused"),
    [
        ("[gpu, cpu]", True),
        ("[longer, gpu]", True),
        ("[longer, on-cpu]", True),
        ("[both, again]", True),
        ("[gpu, longer]", False),
        ("[on-cpu, longer]", False),
        ("[gpu, cpu]\nsteps: {run: own}", False),
    ],
)
def test_one_templates_steps_never_silently_replace_anothers(repo, extends, refused):
    done = repo.specs(HOSTS + TEMPLATES, a=f"extends: {extends}").run("ci-select", "--all", status=2 if refused else 0)
    assert ("would replace those of an earlier template" in done.stderr) == refused


@pytest.mark.parametrize(
    ("pattern", "wins"),
    [("docs/*.md", True), ("docs/guide.md", True), ("'**/guide.md'", True), ("'**.md'", True), ("docs/**", False)],
)
def test_a_pattern_for_nothing_but_ignored_files_wins(repo, pattern, wins):
    repo.specs(HOSTS + "ignore: '**.md'", doctest=f"{STEP}paths: {pattern}", lib=STEP + "paths: '**'")
    assert ids(repo.plan("--files", "docs/guide.md")) == (["doctest"] if wins else [])


def test_a_component_whose_every_file_is_ignored_is_refused(repo):
    repo.specs(HOSTS + "ignore: '**.md'", doctest=STEP + "paths: docs/**").commit("docs/guide.md")
    assert "would never run" in repo.run("ci-gen", status=2).stderr


def edited(repo, before, after, project=HOSTS):
    """The jobs that a change of one spec runs."""
    repo.specs(project, a=before, b=STEP + "paths: b/**").generate().commit()
    repo.git("checkout", "-q", "-b", "feat")
    return ids(repo.specs(None, a=after).generate().plan())


GRID = """\
paths: a/**
host: cpu
known-failures: [one, two]
matrix: {cc: {gcc: -a, clang: -b}}
steps: [{run: make}, {run: check, when: {cc: gcc}}]
"""


@pytest.mark.parametrize(
    ("old", "new", "cells"),
    [
        ("clang: -b", "clang: -b, icx: -c", ["icx"]),
        ("gcc: -a, clang: -b", "clang: -b, gcc: -a", []),
        ("-b", "-other", ["clang"]),
        ("run: check", "run: more", ["gcc"]),
        ("when: {cc: gcc}", "when: {cc: [gcc, clang]}", ["clang"]),
        ("run: make", "run: ninja", ["gcc", "clang"]),
        ("[one, two]", "[three, two, one]", []),
        ("[one, two]", "[one]", ["gcc", "clang"]),
        ("paths:", "# a remark\npaths:", []),
    ],
)
def test_a_jobs_definition_is_its_own(repo, old, new, cells):
    assert edited(repo, GRID, GRID.replace(old, new)) == [f"a:cc={cell}" for cell in cells]


@pytest.mark.parametrize(
    ("file", "runs"), [("ci-job", True), ("ci_core.py", True), ("ci-select", False), ("ci-gate", False)]
)
def test_only_a_new_job_half_runs_jobs_again(repo, file, runs):
    repo.specs(a=GRID).generate().commit(f".github/ci-gen/{file}")
    repo.git("checkout", "-q", "-b", "feat")
    assert len(repo.generate().plan()["jobs"]) == (2 if runs else 0)


@pytest.mark.parametrize("damaged", ["ci-job", "manifest.json"])
def test_an_edited_suite_runs_whatever_else_changed(repo, damaged):
    covering = f"{STEP}paths: src/**\nmatrix: {{cc: [gcc, clang]}}\ncovers: a"
    repo.specs(a=GRID + "tiers: {pull_request: one}\nsubsets: {one: {cc: gcc}}", core=covering).generate()
    repo.write({f".github/ci-gen/{damaged}": repo.read(f".github/ci-gen/{damaged}") + "# older\n"}).commit()
    repo.git("checkout", "-q", "-b", "feat")
    repo.specs(None, a=repo.read("component_specs/a.yml").replace("run: make", "run: ninja")).generate()
    assert {"a:cc=gcc", "a:cc=clang"} <= set(ids(repo.plan()))


def test_a_sparse_checkout_hides_no_component(repo):
    repo.specs(each=STEP + "for-each: [src/*, '!src/three']").commit("src/one/f", "src/two/deep/f", "src/three/f")
    repo.generate().commit()
    repo.git("sparse-checkout", "set", "component_specs", ".github", "src/one")
    assert (ids(repo.plan("--all")), repo.json("ci-gen")) == (["one", "two"], {"files": []})


def test_the_matrix_chooses_the_host_and_the_gpus(repo):
    hosts = "hosts: {a100: {labels: a100}, h100: {labels: h100}}"
    spec = """\
        paths: src/**
        matrix: {cuda: [12.8, 13.0], gpu: [a100, h100], include: [{gpu: a100, n: 1}, {gpu: h100, n: all}]}
        host: ${{ matrix.gpu }}
        gpus: ${{ matrix.n }}
        tiers: {pull_request: reduced}
        steps: {run: make}
    """
    repo.specs(hosts, a=spec).generate()
    seen = [
        [(job["host"], job["matrix"]["cuda"]) for job in repo.plan("--files", "src/x", "--pr", n)["jobs"]]
        for n in (0, 1)
    ]
    assert sorted(seen[0] + seen[1]) == [("a100", "12.8"), ("a100", "13.0"), ("h100", "12.8"), ("h100", "13.0")]
    assert "unknown host 'h100'" in repo.specs("hosts: {a100: {labels: a100}}").run("ci-gen", status=2).stderr
    assert "'gpus' cannot be 'many'" in repo.specs(hosts, a=spec.replace("all", "many")).run("ci-gen", status=2).stderr


def test_a_suite_changes_one_step_of_its_template(repo):
    template = "templates: {t: {host: cpu, steps: [{name: build, run: make, env: {A: 1}}, {name: test, run: check}]}}"
    changes = "change-steps: {build: {env: {B: 2}}, test: {run: check --all}}"
    repo.specs(HOSTS + template, a=f"extends: t\npaths: a\n{changes}", b="extends: t\npaths: b").generate()
    own, other = (repo.read(f".github/ci-gen/scripts/{name}.sh") for name in "ab")
    assert ("export A=1\n  export B=2\n  make" in own, "check --all" in own, "B=2" in other) == (True, True, False)
    assert (
        "did you mean 'test'"
        in repo.specs(None, b="extends: t\npaths: b\nchange-steps: {tests: {}}").run("ci-gen", status=2).stderr
    )
