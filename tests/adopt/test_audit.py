"""`ci-gen audit`, and the pre-commit hooks."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from ci_gen.adopt.audit.findings import audit as find
from ci_gen.runtime.select.match import Paths
from ci_gen.spec.load import load
from tests.helpers import CHECKOUT, HOSTS, Repo


def part(name, more=""):
    return f"{{paths: src/{name}/**, host: cpu, {more}}}"


def audit(repo, *args):
    repo.commit()
    done = repo.run("ci-gen", "audit", *args, status=None)
    findings = repo.json("ci-gen", "audit", *args, status=done.returncode)["findings"]
    assert done.returncode == bool(findings)
    assert all(finding["message"] in done.stdout for finding in findings)
    return [(finding["kind"], finding["path"], finding["line"]) for finding in findings]


def test_a_clean_project_with_its_generated_files(repo):
    repo.specs(a=part("a", "steps: {run: make}")).write({"src/a/a.c": ""}).generate()
    assert audit(repo) == []


def test_unclaimed_files_are_summed_up_by_folder(repo):
    repo.specs(HOSTS + "ignore: '**.md'", a=part("a"), b=part("b", "manual: true"))
    repo.commit(
        "src/a/a.c", "src/b/b.c", "src/c/c.c", "src/c/x/d.c", "src/c/C.md", "src/e.c", "src/f.c", "run", "d/D.md"
    )
    assert [path for _, path, _ in audit(repo)] == ["run", "src/", "src/b/", "src/c/"]
    assert "this folder (2 files), so a change there runs everything" in repo.run("ci-gen", "audit", status=1).stdout
    assert audit(repo, "--skip", "unclaimed") == []


def test_a_project_that_tests_only_pushes(repo):
    repo.specs(HOSTS + "on: {pull_request: false}", a=part("a", "events: [push]")).commit("src/a/a.c", "src/b/b.c")
    assert [path for _, path, _ in audit(repo)] == ["src/b/"]


def test_hand_written_workflows_are_not_for_a_component_to_claim(repo):
    repo.specs(a=part("a", "steps: {run: make}")).commit("src/a/a.c", ".github/workflows/old.yml")
    (finding,) = repo.generate().json("ci-gen", "audit", status=1)["findings"]
    assert finding["files"] == [".github/workflows/old.yml"] and "specs have replaced" in finding["remedy"]


@pytest.fixture(scope="module")
def claims_a(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("audit")).specs(a="{paths: '**/a.txt', host: cpu}")
    return repo.root, load(repo.root)


@given(st.sets(st.from_regex(r"([xy]/){0,3}[ab]\.txt", fullmatch=True)))
def test_each_unclaimed_file_is_named_once(claims_a, paths):
    findings = [f for f in find(*claims_a, Paths(paths), ()) if f.kind == "unclaimed"]
    assert sorted(path for f in findings for path in f.files) == sorted(p for p in paths if p.endswith("b.txt"))
    for folder in (f.problem.at.file for f in findings if "this folder" in f.problem.message):
        assert not any(path.startswith(folder) and path.endswith("a.txt") for path in paths)


def test_idle_patterns_hosts_and_templates_are_located(repo):
    project = """\
        ignore: [docs/**, gone/**]
        hosts:
          cpu: {labels: cpu}
          builder: {labels: builder}
          spare: {labels: spare}
        templates:
          base: {host: cpu}
          used: {extends: base}
          idle: {host: cpu}
    """
    spec = "extends: used\nsplit: {host: builder}\npaths:\n- src/**\n- scr/**\n- '**/*.md'\n- '!src/old/**'\n- docs/*\n"
    repo.specs(project, a=spec).commit("src/a.c", "docs/a", "docs/deep/a.md")
    found = {(kind, path.removeprefix("component_specs/"), line) for kind, path, line in audit(repo)}
    assert found == {
        ("unused-host", "_project.yml", 5),
        ("unused-template", "_project.yml", 9),
        ("dead-pattern", "a.yml", 5),
        ("ignored-pattern", "a.yml", 6),
        ("dead-pattern", "a.yml", 7),
    }


def test_labels_that_look_like_slips(repo):
    fine = "gpu_nvidia GPU_NVIDIA cpu_intel gpu_intel a100 h100 cuda-11 cuda-12 cuda-1.2 large xlarge ubuntu-22.04 x64"
    slips = [
        "nvidia_gpu",
        "gpu-nvidia",
        "gpu_nvida",
        "gpu_nivdia",
        "cpuintel",
        "self_hosted",
        "ubuntu-lastest",
        "'a, b'",
    ]
    labels = [*fine.split(), "gpu2-cpu4", "gpu4-cpu2", *slips]
    repo.specs("hosts:\n  cpu:\n    labels:\n" + "".join(f"    - {label}\n" for label in labels), a=part("a"))
    repo.commit("src/a/a.c")
    assert [labels[line - 4] for _, _, line in audit(repo)] == slips


HEADERS = {"src/a/common.h": "", "src/b/common.h": "", "src/b/b.h": "", "src/b/time.h": "", "src/c/common.h": ""}
HEADERS |= {
    "src/b/twice.h": "",
    "src/c/twice.h": "",
    "src/c/include/api.cuh": "",
    "src/a/sub/own.h": "",
    "src/b/own.h": "",
}


@pytest.mark.parametrize(
    ("line", "header"),
    [
        ('#include "../b/common.h"', "src/b/common.h"),
        ('  #  include "c/common.h" // why', "src/c/common.h"),
        ("#include <src/c/common.h>", "src/c/common.h"),
        ('#include "..\\b\\b.h"', "src/b/b.h"),
        ('#include"b.h"', "src/b/b.h"),
        ("#include <api.cuh>", "src/c/include/api.cuh"),
        ('#include "common.h"', None),
        ('#include "own.h"', None),
        ('#include "twice.h"', None),
        ("#include <time.h>", None),
        ('// #include "b.h"', None),
        ('/*\n#include "b.h"\n*/', None),
    ],
)
def test_includes_are_resolved_by_path(repo, line, header):
    source = f'\ufeffchar *glob = "/*"; // \r\n{line}\r\n'.encode() + b"// caf\xe9\n"
    repo.specs(a=part("a"), b=part("b"), c=part("c")).write({**HEADERS, "src/a/a.cu": source}).commit()
    findings = repo.json("ci-gen", "audit", status=bool(header))["findings"]
    assert [(f["path"], f["line"], f["message"].split()[2]) for f in findings] == [
        ("src/a/a.cu", 2, f"{header},")
    ] * bool(header)


@pytest.mark.parametrize(
    "specs",
    [
        {"a": part("a", "depends-on: c"), "c": part("c", "depends-on: b")},
        {"a": "{paths: [src/a/**, src/b/b.h], host: cpu}"},
        {"b": part("b", "covers: a")},
        {"b": "{paths: [src/**, '!src/a/**'], host: cpu}"},
    ],
    ids=["through another", "claimed by both", "covered", "a framework around it"],
)
def test_includes_that_are_accounted_for(repo, specs):
    repo.specs(**{name: part(name) for name in "abc"}).write({**HEADERS, "src/a/a.c": '#include "b.h"\n'})
    assert audit(repo) == [("include", "src/a/a.c", 1)]
    assert audit(repo.specs(**specs)) == []


def test_files_that_cannot_be_read_and_names_that_need_escaping(repo):
    repo.specs(a=part("a")).commit("src/a/gone.c", "odd\x1b[2J/x")
    (repo.root / "src/a/gone.c").unlink()
    (repo.root / "src/a/link.c").symlink_to("nowhere")
    assert repo.run("ci-gen", "audit", status=1).stdout.startswith("odd\\x1b[2J/: unclaimed")


def test_mermaid(repo):
    hosts = "hosts: {cpu: {labels: x}, 'a\"<b>': {labels: y}}"
    repo.specs(hosts, a=part("a", "depends-on: end, needs: end"), end="{paths: src/b/**, host: 'a\"<b>', covers: a}")
    repo.write({"src/a/a.h": "", "src/b/b.c": '#include "a.h"'}).commit()
    assert repo.run("ci-gen", "audit", "--format", "mermaid").stdout.splitlines() == [
        "flowchart LR",
        '  c0["a<br/>cpu"]',
        '  c1["end<br/>a#34;#60;b#62;"]',
        "  c0 -->|depends on| c1",
        "  c0 -.->|waits for| c1",
        "  c1 ==>|covers| c0",
        "  c1 -.-x|includes, undeclared| c0",
    ]


def test_outside_git(repo):
    assert "run `git init` first" in repo.specs(a=part("a")).run("ci-gen", "audit", status=2).stderr


def test_the_hooks_fail_only_on_what_is_being_committed(repo):
    hooks = {hook["id"]: shlex.split(hook["entry"]) for hook in YAML().load(CHECKOUT / ".pre-commit-hooks.yaml")}

    def failing():
        return [name for name, entry in hooks.items() if repo.run(*entry, status=None).returncode]

    repo.specs(a=part("a", "steps: {run: make}")).commit("src/a/a.c")
    assert failing() == ["ci-gen-check"]
    repo.generate().write({"scratch.txt": ""})
    assert failing() == []
    repo.git("add", "scratch.txt")
    assert failing() == ["ci-gen-audit"]
