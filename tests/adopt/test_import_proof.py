"""The proof of `ci-gen import` must notice every kind of change, and its model of GitHub must be right."""

import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ci_gen.adopt.importer import evaluate, github
from ci_gen.adopt.importer.convert import compile_specs, convert
from ci_gen.adopt.importer.evaluate import Unknown
from ci_gen.adopt.importer.pasting import without_expressions
from ci_gen.adopt.importer.proof import prove
from ci_gen.adopt.importer.report import Report
from ci_gen.adopt.importer.repository import Repository
from tests.adopt.test_import import imported, workflow
from tests.helpers import Repo

NATIVE = """
other:
  needs: test
  if: github.actor != 'bot'
  runs-on: windows-2022
  env: {N: 1.10}
  strategy: {matrix: {v: [1, 2]}}
  steps: [{uses: some/action@v1, with: {x: "${{ matrix.v }}"}}]
gpu:
  runs-on: [self-hosted, gpu]
  container: {image: 'cuda:12', options: --gpus all --ipc host}
  steps: [uses: actions/checkout@v4, run: 'echo ${{ github.sha }}']
soft:
  runs-on: gpu
  if: github.event.pull_request.draft == false
  steps: [uses: actions/checkout@v4, {run: ./soft, if: failure(), continue-on-error: true, shell: sh}]
last: {needs: other, runs-on: cpu, steps: [run: ./publish]}
"""
ORIGINAL = workflow(
    on="pull_request: {paths: [a/**, '!**.md']}\npush: {branches: [main, 'v*']}\nschedule: [cron: 1 2 * * *]",
    job="strategy: {matrix: {cc: [gcc, clang]}}",
    steps="- uses: actions/checkout@v4\n- {run: 'make ${{ matrix.cc }} | tee', if: matrix.cc == 'gcc'}\n- run: ./last",
    more=NATIVE,
)
FILES = ["a/x.c", "a/README.md", "b/y.c", "top.c"]
EDITS = [
    ("a", "[a/**,", "[b/**,", "it no longer runs for a/x.c on pull_request to main"),
    ("a", ', "!**.md"', "", "it newly runs for a/README.md"),
    ("a", 'push: {paths: ["**"]}', "push: {}", "on push to main"),
    ("a", "[gcc, clang]", "[gcc, icx]", "cc=clang"),
    ("a", "[1, 2]", '[1, "2"]', "v=2"),
    ("a", "when: {cc: gcc}", "when: {cc: clang}", "it had 3 steps, and has 2"),
    ("a", "set +o pipefail\n", "\n", "pipefail"),
    ("a", "./last", "./other", "steps[3].run"),
    ("a", "some/action@v1", "some/action@v2", "steps[1].uses"),
    ("a", "1.10", '"1.10"', "env.N"),
    ("a", "needs: test", "needs: []", "needs"),
    ("a", "!= 'bot'", "== 'bot'", "if was"),
    ("a", "timeout-minutes: 360", "timeout-minutes: 60", "timeout-minutes"),
    ("a", "if: success()", "if:", 'if was "success()"'),
    ("a", "fail-fast: true", "fail-fast: false", "fail-fast"),
    ("a", "if: failure()", "if: always()", "steps[2].if"),
    ("a", "shell: sh", "shell: bash", "steps[2].shell"),
    ("a", "continue-on-error: true", "continue-on-error: false", "steps[2].continue-on-error"),
    ("a", "github.sha", "github.ref", "job gpu: steps[2].run"),
    ("a", "gpus: all", "gpus: 0", "container.options"),
    ("_project", ", hold: draft", "", "job soft: if was"),
    ("_project", "[self-hosted, cpu]", "[self-hosted, cpu], hold: draft", "newly held"),
    ("_project", "self-hosted, cpu", "self-hosted, gpu", "runs-on"),
    ("_project", "[main, v*]", "[main]", "push to vx"),
    ("_project", "1 2 * * *", "1 3 * * *", "schedule 1 2 * * *"),
    ("_project", "unclaimed: nothing", "unclaimed: everything", "it newly runs"),
    ("_project", "version: 1", "version: 1\nignore: [a/x.c]", "it no longer runs for a/x.c"),
]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("proof"))
    assert imported(repo, a=ORIGINAL)["differences"] == []
    repo.generate().run("ci-gen", "import", "--check")
    return repo


@pytest.fixture(scope="module")
def conversion(project):
    return convert(Repository(project.root, "main", FILES, ()))


@pytest.mark.parametrize(("spec", "old", "new", "difference"), EDITS, ids=[edit[3] for edit in EDITS])
def test_the_proof_notices_an_edit(project, conversion, spec, old, new, difference):
    path = project.root / f"component_specs/{spec}.yml"
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    try:
        proof = prove(project.root, conversion.imported, *compile_specs(project.root, project.root), FILES)
    finally:
        path.write_text(text)
    assert difference in Report(conversion, proof, [], written=False).text()


def test_the_model_agrees_with_githubs_documented_examples(shared):
    for case in json.loads((shared / "github/path-patterns.json").read_text()):
        files = github.Filter([*case["matches"], *case["non_matches"]])
        assert files.passing({"paths": case["patterns"]}, "paths") == set(case["matches"])
    for case in json.loads((shared / "github/matrix-examples.json").read_text()):
        assert sorted(map(repr, github.combinations(case["matrix"]))) == sorted(map(repr, case["jobs"])), case["name"]


EXPRESSIONS = {
    "null == false && '' == 0 && '1' == 1 && 'A' == 'a'": True,
    "'true' == true": False,
    "!matrix.absent && matrix.list[1] == 'b' && contains(matrix.list, 'A')": True,
    "matrix.absent || format('{0}{{', 1.50)": "1.5{",
    "github.sha && false": Unknown.FALSY,
    "github.sha || 'x'": Unknown.TRUTHY,
    "false && always()": False,
    "hashFiles('x') == ''": Unknown.ANY,
    "(1": Unknown.ANY,
}


def test_expressions_are_worked_out_as_far_as_they_are_known():
    assert {text: evaluate.value(text, {"matrix": {"list": ["a", "b"]}}) for text in EXPRESSIONS} == EXPRESSIONS


PIECES = ["${{ matrix.v }}", "${{matrix.v}}", " ", "x", '"', "'", "$(echo ", ")", "; ", "A=", "\n", "#", "\\", "p "]


@settings(max_examples=200)
@given(
    st.sampled_from(["", "p ", 'p "']),
    st.lists(st.sampled_from(PIECES), max_size=6),
    st.sampled_from(["p", "a b", "", "A=1", "-x=1 y", "a*", "$A", "a'b", "a;b", "~"]),
)
def test_a_variable_does_what_the_pasted_value_did(start, pieces, value):
    run = start + "".join([*pieces[:3], PIECES[0], *pieces[3:]]) + '"' * start.count('"')
    script, added = without_expressions(run, [{"v": value}], {})
    env = {name: text.replace(PIECES[0], value).replace(PIECES[1], value) for name, text in added.items()}

    def outcome(text):
        argv = ["bash", "-ec", f'p() {{ printf "<%s>" "$@"; }}\n{text}\n']
        done = subprocess.run(argv, env=env | {"MATRIX_V": value, "PATH": "/usr/bin"}, capture_output=True)
        return done.returncode, done.stdout

    before = outcome(run.replace(PIECES[0], value).replace(PIECES[1], value))
    assert before[0] or outcome(script) == before


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def converted(root, workflows, files):
    Repo(root, {f".github/workflows/{name}.yml": json.dumps(data) for name, data in workflows.items()})
    conversion = convert(Repository(root, "main", files, ()))
    assert len(conversion.imported) + len(conversion.left) == len(workflows)
    return prove(root, conversion.imported, *conversion.compiled, files).differences if conversion.compiled else []


@settings(max_examples=60)
@given(st.data(), st.sampled_from([None, "x", "", 1.5, True, [], {}, ["x"], [None], [{}], {"x": None}, "${{ x }}"]))
def test_a_damaged_workflow_is_imported_faithfully_or_left(tmp_path_factory, data, damage):
    original = github.load(ORIGINAL)
    holder, key = data.draw(st.sampled_from(list(places(original))))
    holder[key] = damage
    assert converted(tmp_path_factory.mktemp("damaged"), {"a": original}, ["a/x.c", "x"]) == []


def some_of(*choices):
    return st.lists(st.sampled_from(choices), min_size=1, max_size=3, unique=True)


def either(key, *choices):
    return st.just({}) | st.dictionaries(st.sampled_from([key, f"{key}-ignore"]), some_of(*choices), max_size=1)


PATHS = either("paths", "a/**", "**.md", "!a/*.md", "*", "b/?.c", "**/y.c", "./a/**", "b/", "!**")
BRANCHES = either("branches", "main", "v*", "!v1", "**", "release/**")
TRIGGERS = st.fixed_dictionaries(
    {},
    optional={
        "pull_request": st.builds(lambda a, b: a | b, PATHS, BRANCHES),
        "push": st.builds(lambda a, b, c: a | b | c, PATHS, BRANCHES, either("tags", "v[0-9]+", "*")),
        "merge_group": BRANCHES,
        "schedule": some_of("1 1 * * *", "2 2 * * *").map(lambda crons: [{"cron": cron} for cron in crons]),
        "workflow_dispatch": st.none(),
    },
)


@settings(max_examples=30)
@given(st.lists(TRIGGERS, min_size=1, max_size=3), st.booleans())
def test_any_triggers_select_the_same(tmp_path_factory, triggers, standalone):
    steps = [{"uses": "actions/checkout@v4"}, {"uses": "actions/download-artifact@v4"} if standalone else {"run": "x"}]
    workflows = {
        f"w{n}": {"on": on, "jobs": {"j": {"runs-on": "cpu", "steps": steps}}} for n, on in enumerate(triggers)
    }
    files = ["a/x.c", "a/README.md", "b/y.c", "b.c", "top.md"]
    assert converted(tmp_path_factory.mktemp("triggers"), workflows, files) == []
