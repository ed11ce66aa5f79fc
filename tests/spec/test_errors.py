"""What invalid specs are told."""

import copy
import json
import random

import pytest
from ruamel.yaml import YAML

from ci_gen.generate.files import generate
from ci_gen.runtime.core.console import UserError
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.load import load
from tests.helpers import CHECKOUT, HOSTS, Repo

OK = "host: cpu\npaths: a/**\n"
RUN = OK + "steps: {run: x}\n"
GRID = OK + "matrix: {d: [y, n], s: [w, o]}\n"


def problems(repo):
    with pytest.raises(SpecError) as caught:
        generate(load(repo.root))
    return [f"{problem.at} {problem.message}; {problem.remedy}" for problem in caught.value.problems]


def test_all_errors_come_at_once_and_nothing_is_written(repo):
    repo.specs(a="host: cpuu\npaths: a/**\ntimeout-minute: 5\n", b="host: cpu\npaths:\n  - b/**\n  - !b/docs/**\n")
    assert repo.run("ci-gen", status=2).stderr == (
        "ci-gen: 3 errors\n\n"
        "component_specs/a.yml:1:7: error: unknown host 'cpuu'\n"
        "    host: cpuu\n"
        "          ^\n"
        "  did you mean 'cpu'?\n\n"
        "component_specs/a.yml:3:1: error: unknown key 'timeout-minute'\n"
        "    timeout-minute: 5\n"
        "    ^\n"
        "  did you mean 'timeout-minutes'?\n\n"
        "component_specs/b.yml:4:5: error: unquoted '!b/docs/**' is a YAML tag, not text\n"
        "      - !b/docs/**\n"
        "        ^\n"
        '  YAML gives a leading ! or * its own meaning: put the value in quotes, as in "!docs/**"\n'
    )
    assert not (repo.root / ".github").exists()


@pytest.mark.parametrize(
    ("spec", "place", "words"),
    [
        ("extends: bass\npaths: a", "1:10", "unknown template 'bass'; did you mean 'base'?"),
        (OK + "depends-on: [bb]", "3:14", "unknown component 'bb'; did you mean 'b'?"),
        (OK + "depends-on: a", "3:13", "cycle: a -> a"),
        (OK + "needs: a", "3:8", "cycle: a -> a"),
        (OK + "covers: a", "3:9", "cycle: a -> a"),
        (OK + "suites: {x: {needs: y}, y: {needs: x}}", "3:", "cycle: "),
        (OK + "needs: b/x", "3:8", "only a whole component"),
        (OK + "matrix: {d: []}", "3:10", "the axis 'd' is empty"),
        (OK + "matrix:\n  d:\n", "4:3", "the axis 'd' is empty"),
        (OK + "matrix: {d: [1, 1]}", "3:17", "twice"),
        (OK + "matrix: {include: []}", "3:10", "no cells"),
        (OK + "matrix: {d: [1], exclude: {d: 1}}", "3:10", "no cells"),
        (OK + "matrix: {debug: [1], exclude: {debg: 1}}", "3:32", "did you mean 'debug'?"),
        (OK + "matrix: {a-b: [1], A_b: [2]}", "3:20", "would both be $MATRIX_A_B"),
        (OK + 'matrix: {d: {y: "\'open"}}', "3:17", "no closing quotation"),
        (GRID + "steps: {run: x, when: {d: yy}}", "4:27", "no cell meets this `when`: no d is 'yy'; did you mean 'y'?"),
        (GRID + "steps: {run: x, when: {dd: y}}", "4:24", "there is no axis 'dd'"),
        (GRID + "steps: {run: x, when: {d: y}}", "1:1", "no step of 'a' runs in the cell d=n s=w"),
        (
            OK + "matrix: {d: [y, n], s: [w, o], exclude: {d: y, s: w}}\nsteps: {run: x, when: {d: y, s: w}}",
            "4:23",
            "together",
        ),
        (GRID + "tiers: {push: reduce}", "4:15", "did you mean 'reduced'?"),
        (GRID + "covers: b\nadvisory: true", "4:9", "cannot cover"),
        ("host: cpu\npaths: [a/**, !a/x]", "2:15", "in quotes"),
        ("host: cpu\npaths:\n- *.md", "3:3", "in quotes"),
        ("host: cpu\npaths: **/a", "2:8", "in quotes"),
        ("host: cpu\npaths: 'src/*.{c,h}'", "2:8", "one pattern for each"),
        ("host: cpu", "1:1", "no change can select 'a'"),
        ("paths: a", "1:1", "has no host"),
        (OK + "host: cpu", "3:1", "given twice"),
        (OK + "env:\n\tA: b", "4:1", "use spaces"),
        (OK + "---\nhost: cpu", "4:1", "second YAML document"),
        ("host:\xa0cpu\npaths: a", "2:6", "no-break space"),
        ("```yaml\n" + OK + "```", "1:1", "Markdown fence"),
        ("- a", "1:1", "write keys and values"),
        (OK + "runs-on: x", "3:1", "name a `host`"),
        (OK + "gpus: two", "3:7", "write it like 2, or all"),
        (OK + "timeout-minutes: 0", "3:18", "more than 0"),
        (OK + "memory: lots", "3:9", "like 8G"),
        (OK + "events: [pull-request]", "3:10", "did you mean 'pull_request'?"),
        (OK + "env: {a b: c}", "3:7", "cannot name a variable"),
        (OK + "github: {containr: x}", "3:10", "did you mean 'container'?"),
        (OK + "artifacts: ../x", "3:12", "not inside the project"),
        (OK + "steps: [make]", "3:9", "write keys and values"),
        (OK + "steps: {name: x}", "3:8", "nothing to do"),
        (OK + "steps: {run: 'echo ${{ github.head_ref }}'}", "3:14", "cannot hold a ${{ }} expression"),
        (OK + "steps: {run: x, with: {a: b}}", "3:17", "pass values in `env`"),
        (OK + "steps: {run: x, results: {passed: ok}}", "3:26", "both `passed` and `failed`"),
        (OK + "steps: {run: x, results: {passed: ok, failed: '('}}", "3:47", "invalid regular expression"),
        (OK + "steps: {run: x, results: {passed: 'ok|', failed: no}}", "3:35", "matches every line"),
        (OK + "steps: {run: x, sanitize: all, sanitizer-options: {memcheck: --kill yes}}", "3:62", "takes no value"),
        (RUN + "split: {host: cpu, files: b}", "4:9", "no step is left"),
        (OK, "1:1", "has no steps"),
        (OK + "steps: {run: 'if x; then'}", "3:14", "bash cannot read"),
        (RUN + "setup: |\n  cat <<E\n   E\n", "4:8", "bash cannot read"),
        (RUN + "events: schedule", "1:1", "never runs"),
        (RUN + "on: {push: {tags: v*}}", "4:19", "no push to these tags"),
        (RUN + "github: {if: [a]}", "4:10", "wrong type"),
        (RUN + "matrix: {include: [{}, {x: 1}]}", "4:20", "entry is empty"),
        (RUN + "gpus: 1\nenv: {CUDA_VISIBLE_DEVICES: 1}", "5:7", "would override"),
        (RUN + "ccache: true\nenv: {CCACHE_DIR: /x}", "5:7", "would share this cache"),
        (RUN + "for-each: nowhere/*", "4:11", "matches no folder"),
        ((OK + "# é").encode("latin-1"), "3:1", "not UTF-8"),
    ],
)
def test_one_mistake_gives_one_message(repo, spec, place, words):
    (message,) = problems(repo.specs(HOSTS + "templates: {base: {host: cpu}}", a=spec, b=RUN))
    assert message.startswith(f"component_specs/a.yml:{place}")
    assert words in message


@pytest.mark.parametrize(
    ("project", "words"),
    [
        (HOSTS + "version: 2", "upgrade ci-gen"),
        (HOSTS + "templates: {x: {extends: y}, y: {extends: x}}", "cycle: x -> y -> x"),
        (HOSTS + "on: {pull_request_target: }", "a fork's code with secrets"),
        (HOSTS + "on: {pull_request: {paths: [a]}}", "gate pending"),
        (HOSTS + "on: {pusj: }", "did you mean 'push'?"),
        (HOSTS + "on: {push: {branch: x}}", "did you mean 'branches'?"),
        (HOSTS + "on: {push: [main]}", "wrong type"),
        (HOSTS + "schedule: 99 0 * * *", "not a cron expression"),
        (HOSTS + "schedule: nightly", "not a cron expression"),
        (HOSTS + "actions: {checkout: v4}", "owner/name@commit"),
        ("hosts: {cpu: {}}", "has no labels"),
        ("hosts: [", "invalid YAML"),
    ],
)
def test_project_settings(repo, project, words):
    (message,) = problems(repo.specs(project, a=RUN))
    assert message.startswith("component_specs/_project.yml:")
    assert words in message


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.yml": RUN, "a.yaml": RUN}, "collides with"),
        ({"net.yml": RUN, "Net.yml": RUN}, "collide"),
        ({"a-b.yml": RUN, "a.yml": RUN + "suites: {b: {}}"}, "collide"),
        ({"gate.yml": RUN}, "reserved"),
        ({"a b.yml": RUN}, "cannot name a component"),
        ({"a.yml": RUN, "old/b.yml": RUN}, "subfolder"),
        ({"a.yml": RUN + "depends-on: b", "b.yml": RUN + "depends-on: c", "c.yml": RUN + "depends-on: a"}, "a -> b"),
    ],
)
def test_names(repo, files, words):
    Repo(repo.specs().root / "component_specs", files)
    (message,) = problems(repo)
    assert words in message


def test_a_slip_in_the_project_hides_no_other_and_causes_none(repo):
    project = HOSTS + "ignored: x\ntemplates: {t: {hots: cpu}}"
    found = problems(repo.specs(project, a="paths: a", b="extends: t\npaths: b"))
    assert [message.split(";")[0].partition(" ")[2] for message in found] == [
        "unknown key 'ignored'",
        "unknown key 'hots'",
        "'a' has no host",
    ]


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(item)


def test_mangled_specs_never_crash(repo):
    rng, folder = random.Random(3), CHECKOUT / "tests/generate/everything/component_specs"
    specs = {path.stem: YAML(typ="safe").load(path) for path in folder.iterdir()}
    odd = [
        None,
        "",
        [],
        {},
        [None],
        [[]],
        {"a": None},
        {"a": {"b": []}},
        0,
        -1,
        1e999,
        True,
        "a",
        "${{ x }}",
        ["a", {}],
    ]
    outcomes = set()
    for _ in range(150):
        mangled = copy.deepcopy(specs)
        spots = [spot for spec in mangled.values() for spot in places(spec)]
        for parent, key in rng.sample(spots, rng.randint(1, 2)):
            other, name = rng.choice(spots)
            parent[key] = copy.deepcopy(rng.choice([rng.choice(odd), other[name]]))
        repo.specs(None, **{name: json.dumps(spec) for name, spec in mangled.items()})
        try:
            outcomes.add(bool(generate(load(repo.root))))
        except UserError:
            outcomes.add(False)
    assert outcomes == {True, False}
