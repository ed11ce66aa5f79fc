"""`ci-gen accept`: a run's failures become known ones."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_gen.adopt.accept.edit import add_entries
from ci_gen.spec import document
from ci_gen.spec.places import override_path

PROJECT = """\
hosts: {cpu: {labels: cpu}}
templates:
  t:
    host: cpu
    known-failures: old
    steps: [{tests: {list: cat names}, run: '! grep -qxF -- "$CI_TEST" bad'}]
"""
ODD = ["t[a-1]", "x: y # z", "1.10", "star*", "null"]


def failing(repo, *names):
    return repo.write({"names": "\n".join(["good", "old", "starling", *ODD, ""]), "bad": "\n".join(["old", *names])})


def test_each_suite_gets_its_own_in_the_right_file(repo):
    one = "# mine\nextends: t  # shared\npaths: '**'\nsuites:\n  # first\n  x:\n  y: {}\n  untouched: {}\n"
    repo.specs(PROJECT, one=one, each="for-each: lib/*\nextends: t\n").write({"lib/p/f": "", "lib/q/f": ""})
    failing(repo, *ODD).run("ci-run", "one/x", "one/y", "p", status=1)
    said = repo.run("ci-gen", "accept").stdout
    assert "Added 5 known failures of p to component_specs/p.yml:\n  t[a-1]\n" in said
    assert repo.read("component_specs/one.yml").startswith(
        one.partition("  y:")[0] + "    known-failures:\n      - old\n"
    )
    assert "No failed test is left" in repo.run("ci-gen", "accept").stdout
    jobs = repo.json("ci-run", "--all", status=1)["jobs"]
    assert [job["id"] for job in jobs if job["state"] != "passed"] == ["one/untouched", "q"]
    failing(repo, "starling").run("ci-run", "p", status=1)


def test_for_this_machine_only(repo):
    failing(repo.specs(PROJECT, a="extends: t\npaths: '**'"), "1.10").commit()
    repo.run("ci-run", "a", status=1)
    (added,) = repo.json("ci-gen", "accept", "--local")["added"]
    assert added == {"suite": "a", "file": str(override_path(repo.root)), "entries": ["1.10"]}
    assert repo.git("status", "--porcelain") == ""
    failing(repo, "1.10", "null").run("ci-run", "a", status=1)
    repo.run("ci-gen", "accept", "--local")
    assert "differs from its spec" in repo.run("ci-run", "a").stdout
    repo.generate().run(".github/ci-gen/scripts/a.sh", status=1)


def test_it_says_what_will_still_fail(repo, tmp_path):
    def spec(run, **results):
        return json.dumps(
            {"host": "cpu", "paths": "**", "steps": [{"name": "s", "run": run, "results": results or None}]}
        )

    lines = {"passed": "^ok", "failed": "^bad (?P<name>.+)"}
    repo.specs(
        build=spec("exit 3"), exits=spec("echo bad one; exit 2", **lines), long=spec(f"echo bad {'x' * 300}", **lines)
    )
    repo.run("ci-run", "--all", "--results", tmp_path / "artifacts", status=1)
    result = repo.json("ci-gen", "accept", tmp_path / "artifacts", status=1)
    assert [(new["suite"], new["entries"]) for new in result["added"]] == [("exits", ["one"])]
    wanted = ["exit status 3", "`failure-status: 2`", "lacks the whole names of 1 test"]
    assert [part in line for part, line in zip(wanted, result["remaining"], strict=True)] == [True] * 3


def test_a_test_that_did_not_start_is_not_accepted(repo):
    repo.specs(a="host: cpu\npaths: '**'\nsteps: [{tests: {list: echo false; echo ./unbuilt}, run: $CI_TEST}]")
    repo.run("ci-run", "a", status=1)
    result = repo.json("ci-gen", "accept", status=1)
    assert [new["entries"] for new in result["added"]] == [["false"]]
    assert result["remaining"][0].endswith("does not excuse a test that did not start: ./unbuilt")


def test_an_edit_that_would_excuse_another_suite_is_not_made(repo):
    spec = "extends: t\npaths: '**'\nsuites:\n  x: {known-failures: &both [old]}\n  y: {known-failures: *both}\n"
    failing(repo.specs(PROJECT, a=spec), "null").run("ci-run", "a/x", status=1)
    assert 'for a/x: ["null"]' in repo.run("ci-gen", "accept", status=2).stderr
    assert repo.read("component_specs/a.yml") == spec


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "s:\n  k:\n    - old\n    - new\n"),
        ("# only", "# only\ns:\n  k:\n    - old\n    - new\n"),
        ("a: |\n  text\n", "a: |\n  text\ns:\n  k:\n    - old\n    - new\n"),
        ("s:  # why\r\n    a: 1\r\n", "s:  # why\r\n    k:\r\n      - old\r\n      - new\r\n    a: 1\r\n"),
        ("s:\n  k:\n  - a  # why\n  # next\n  b: 1\n", "s:\n  k:\n  - a  # why\n  - new\n  # next\n  b: 1\n"),
        ("s:\n  k:\n    - a", "s:\n  k:\n    - a\n    - new\n"),
        ("s:\n  k:  # none\n", "s:\n  k:  # none\n    - old\n    - new\n"),
        ("s: {k: [ a, ]}  # why\n", "s: {k: [ a, new, ]}  # why\n"),
        ("s: {k: []}", "s: {k: [new]}"),
        ("s:\n  k: a, b  # why\n", 's:\n  k: ["a, b", new]  # why\n'),
        ("s: ~\n", "s: {k: [old, new]}\n"),
        ("{s: , t: 1}", "{s: {k: [old, new]} , t: 1}"),
        ('{"t": 1}', '{s: {k: [old, new]}, "t": 1}'),
    ],
)
def test_the_layout_stays(before, after):
    assert add_entries(before, ["s", "k"], ["new"], inherited=["old"]) == after


@given(st.lists(st.text(min_size=1).filter(str.isprintable), min_size=1), st.sampled_from(["", "k: []", "{}"]))
def test_names_stay_text(entries, source):
    assert document.typed(document.parse(add_entries(source, ["k"], entries), "a.yml")) == {"k": entries}
