"""What valid specs mean."""

import json
import resource

import jsonschema
import pytest
from ruamel.yaml import YAML

from ci_gen.generate.manifest import compile_manifest
from ci_gen.spec.load import load
from tests.helpers import EXAMPLE, HOSTS, ids


def as_text(value):
    return {key: as_text(item) for key, item in value.items()} if isinstance(value, dict) else str(value)


def test_githubs_documented_matrices(repo, shared):
    for example in json.loads((shared / "github/matrix-examples.json").read_text()):
        repo.specs(a=json.dumps({"host": "cpu", "paths": "a", "matrix": example["matrix"]}))
        assert list(load(repo.root).suites[0].matrix.cells) == [as_text(job) for job in example["jobs"]]


def test_values_are_text_from_spec_to_workflow_to_step(repo):
    values = [
        "yes",
        "on",
        "3.10",
        "12.0",
        "010",
        "0o10",
        "0x10",
        "1234e56",
        "1_000",
        "2026-01-02",
        ".5e3",
        "true",
        "null",
    ]
    spec = "%YAML 1.1\n---\nhost: cpu\npaths: a\nsteps: {run: 'echo =$MATRIX_V='}\n"
    spec += f"matrix: {{v: [{', '.join(values)}]}}"
    repo.specs(a=spec).generate()
    assert ids(repo.plan("--all")) == [f"a:v={value}" for value in values]
    workflow = repo.read(".github/workflows/a_component.yml")
    assert all(f'"{value}"' in workflow for value in values)
    assert "=010=" in repo.run(".github/ci-gen/scripts/a.sh", "v=010").stdout


def test_templates(repo):
    project = """\
        hosts: {cpu: {labels: cpu, env: {A: host, H: host}, modules: gcc}, gpu: {labels: gpu}}
        templates:
          base: {host: cpu, env: {A: base, B: base}, matrix: {x: [1, 2]}, timeout-minutes: 5}
          more: {extends: base, paths: "${{ component }}/**", env: {B: more}, matrix: {y: [3]}, modules: cuda}
    """
    repo.specs(
        project, a="extends: more\nenv: {C: own}\nsuites: {one: {}, two: {host: gpu, matrix: {}, timeout-minutes: 0.5}}"
    )
    one, two = (suite.stages[0] for suite in load(repo.root).suites)
    assert one.environment.env == {"A": "base", "B": "more", "C": "own", "H": "host"}
    assert (one.environment.modules, one.timeout_minutes) == (("gcc", "cuda"), 5)
    assert (two.host.labels, two.timeout_minutes) == (("gpu",), 0.5)
    assert ids(repo.plan("--files", "a/x")) == ["a/one:x=1,y=3", "a/one:x=2,y=3", "a/two"]


def test_paths_and_dependencies_are_never_replaced(repo):
    project = HOSTS + "templates: {t: {host: cpu, paths: shared/**, depends-on: base}}"
    repo.specs(project, base="host: cpu\npaths: base/**", a="extends: t\npaths: a/**", b="suites: {x: {extends: t}}")
    assert ids(repo.plan("--files", "shared/x")) == ["a", "b/x"]
    assert ids(repo.plan("--files", "base/x")) == ["a", "b/x", "base"]


def test_for_each(repo):
    repo.write({".gitignore": "__pycache__", "src/__pycache__/x": "", "src/file.c": ""})
    repo.specs(
        "hosts: {cpu: {labels: cpu}, gpu: {labels: gpu}}",
        all_parts="for-each: [src/*, '!src/old']\nhost: cpu\ndepends-on: base\nsteps: {run: x}",
        cuda="host: gpu\npaths: cmake/cuda.cmake",
    )
    repo.commit("src/base/x", "src/cuda/x", "src/c++ (new)/x", "src/old/x")
    (repo.root / "src/empty").mkdir()
    assert [(job["id"], job["host"]) for job in repo.plan("--all")["jobs"]] == [
        ("base", "cpu"),
        ("c++__new_", "cpu"),
        ("cuda", "gpu"),
    ]
    for path, job in (("src/cuda/y", "cuda"), ("cmake/cuda.cmake", "cuda"), ("src/c++ (new)/y", "c++__new_")):
        assert ids(repo.plan("--files", path)) == [job]
    repo.generate().run(".github/ci-gen/ci-select", "--all")
    assert ids(repo.write({"src/later/x": ""}).plan("--files", "src/later/x")) == ["later"]


CLEAN = "host: cpu\npaths: [é/**]\nmatrix:\n  x: [1]\nsteps:\n  - run: |\n      echo é\n      true\n"


@pytest.mark.parametrize(
    "form",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        ("\ufeff" + CLEAN).encode("utf-16-le"),
        ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode("utf-16-be"),
        "\ufeff" + CLEAN,
        "\ufeff# note\r\n---\r\n" + CLEAN + "...\n",
        "---\n" + CLEAN + "---\n",
        CLEAN.replace("[é/**]", "é/**").replace("[1]", "1"),
        CLEAN.replace("[é/**]", "\n- é/**\n-"),
        CLEAN.replace("[é/**]", "['./é/']").replace("[1]", "['1']"),
        CLEAN + "env:\nmodules:\ndepends-on: ~\nsuites:\ntiers:\nsplit:\ngpus:\nextends:\nfor-each:\n",
        CLEAN.replace("  x: [1]", "  x: [1]\n  include:\n  exclude: []"),
        CLEAN.replace("host: cpu", "<<: {host: cpu}"),
    ],
)
def test_forms_that_mean_the_same(repo, form):
    clean, other = (
        compile_manifest(load(repo.specs(a=text if isinstance(text, bytes) else text.encode()).root)).components["a"]
        for text in (CLEAN, form)
    )
    assert clean._replace(files={}) == other._replace(files={})


def test_the_printed_schema_is_the_one_that_validates(repo):
    schema = json.loads(repo.run("ci-gen", "schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    for spec in (EXAMPLE / "component_specs").iterdir():
        jsonschema.validate(YAML(typ="safe").load(spec), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"pathz": "a"}, schema)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(35))
CHAIN = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("#" * 600_000, "over 512 KiB"),
        ("env: " + "[" * 100_000, "nested more than 40"),
        (f"matrix: {{a: {list(range(60_000))}}}", "over 10,000 entries"),
        (BOMB, "expands past 2 MiB"),
        (CHAIN, "nested more than 40"),
        ("env: &a [*a]", "no anchor is named 'a'"),
        (f"matrix: {json.dumps({f'a{n}': [1, 2] for n in range(60)})}", "over 4,096 combinations"),
    ],
    ids=range(7),
)
def test_limits_hold_under_a_memory_cap(repo, spec, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (300 << 20,) * 2)

    assert message in repo.specs(HOSTS, a=spec).run("ci-gen", status=2, preexec_fn=cap).stderr
