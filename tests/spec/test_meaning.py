"""Specs that could quietly mean something other than what they say."""

import pytest

from ci_gen.spec.coverage import warnings
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from tests.helpers import HOSTS

PLACED = "paths: src/**\nhost: cpu\n"
PLAIN = PLACED + "steps: {run: make}\n"
BY_CELL = """matrix: {cc: [gcc, clang]}
steps: [{name: build, run: a, when: {cc: gcc}}, {name: build, run: b, when: {cc: clang}}, {run: check}]
"""
FAMILY = """hosts: {cpu: {labels: cpu}, gpu: {labels: gpu}}
templates:
  base:
    paths: src/**
    host: cpu
    matrix: {cc: gcc, mode: fast}
    env: {SIZE: small}
    steps: {name: test, run: check}
    suites: {unit: {gpus: 0}}
  wide:
    extends: base
    host: gpu
    matrix: {cc: [gcc, clang]}
    change-steps: {test: {run: check all}}
    suites: {unit: {gpus: 2}}
  large: {extends: base, env: {SIZE: large}}
  larger: {extends: large}
"""


def suite(repo, spec, project=HOSTS):
    return load(repo.specs(project, a=spec).root).suites[0]


def error(repo, spec, project=HOSTS):
    with pytest.raises(SpecError) as raised:
        suite(repo, spec, project)
    (problem,) = raised.value.problems
    return problem


@pytest.mark.parametrize(("word", "flag"), [("no", False), ("Off", False), ('"false"', False), ("yes", True)])
def test_a_word_for_a_flag_is_not_taken_as_a_reason_a_folder_or_a_prefix(repo, word, flag):
    settings = f"label-prefix: {word}\nhosts: {{cpu: {{labels: x, offline: {word}, ccache: {word}}}}}"
    project = load(repo.specs(settings, a=PLAIN).root)
    (stage,) = project.suites[0].stages
    assert (bool(stage.host.offline), stage.environment.ccache) == (flag, flag)
    assert project.label_prefix == ("ci:" if flag else "")


def test_a_block_of_text_has_a_pattern_on_each_line(repo):
    repo.specs(a="host: cpu\nsteps: {run: make}\npaths: |\n  src/**\n\n  lib/**\n  !lib/old/**\n")
    assert repo.plan("--files", "src/a", "lib/b", "lib/old/c")["files"]["unclaimed"] == ["lib/old/c"]


@pytest.mark.parametrize("line", ['gpus: "2"', "timeout-minutes: '1.5'", 'manual: "true"'])
def test_a_number_or_a_flag_in_quotes(repo, line):
    assert error(repo, PLAIN + line).remedy == "remove the quotes"


def test_a_suite_whose_steps_cannot_fail_covers_nothing(repo):
    repo.specs(b=PLAIN)
    assert error(repo, PLACED + "covers: b\nsteps: {run: make, continue-on-error: true}").remedy == "remove `covers`"


@pytest.mark.parametrize("order", ["wide, large", "large, wide", "wide, larger"])
def test_a_shared_ancestor_does_not_undo_the_other_templates_changes(repo, order):
    built = suite(repo, f"extends: [{order}]", FAMILY)
    (stage,) = built.stages
    assert (stage.host.name, stage.resources.gpus, len(built.matrix.cells)) == ("gpu", 2, 2)
    assert (stage.environment.env, built.steps[0].run) == ({"SIZE": "large"}, "check all")


def test_new_steps_leave_the_changes_to_the_old_ones_behind(repo):
    spec = "extends: wide\nsteps: [{name: test, run: mine}]\nchange-steps: {test: {always: true}}"
    assert [(step.run, step.always) for step in suite(repo, spec, FAMILY).steps] == [("mine", True)]


def test_a_change_is_for_every_step_of_that_name(repo):
    built = suite(repo, PLACED + BY_CELL + "change-steps: {build: {env: {A: b}}}")
    assert [step.env for step in built.steps] == [{"A": "b"}, {"A": "b"}, {}]


def test_a_split_comes_after_each_cells_step_of_that_name(repo):
    built = suite(repo, PLACED + BY_CELL + "split: {host: cpu, after: build, files: out}")
    assert [[step.run for step in stage.steps] for stage in built.stages] == [["a", "b"], ["check"]]


def test_container_options_name_only_the_matrixs_axes(repo):
    assert error(repo, PLAIN + "container-options: -e A=${{ matrix.cc }}").message == "the matrix has no axis 'cc'"


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("on: {pull_request: {paths: srcs/**}}", "did you mean 'src/**'?"),
        ('matrix: {compiler: gcc}\nenv: {CC: "${{ matrix.compilr }}"}', "did you mean 'compiler'?"),
    ],
)
def test_a_misspelling_is_pointed_out(repo, line, remedy):
    repo.specs(a=PLAIN + line).commit("src/a.c")
    assert [problem.remedy for problem in warnings(repo.root, load(repo.root))] == [remedy]
