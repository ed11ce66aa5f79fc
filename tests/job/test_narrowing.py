"""`affected: true`, from a change to the tests that run."""

import json

import pytest

from tests.helpers import Repo
from tests.tools.system import program

PACKAGE = {
    "lib/__init__.py": "from .a import one\nfrom .b import two\n",
    "lib/a.py": "def one():\n    return 1\n",
    "lib/b.py": "def two():\n    return 2\n",
    "lib/unused.py": "def three():\n    return 3\n",
    "tests/test_a.py": "from lib import one\ndef test_one():\n    assert one() == 1\n",
    "tests/test_b.py": "from lib import two\ndef test_two():\n    assert two() == 2\n",
    "pytest.ini": "[pytest]\npythonpath = .\n",
    ".gitignore": "__pycache__\nbuild\n",
}
GPU = {"CUDA_VISIBLE_DEVICES": "3"}


def project(root, files, *steps, **keys):
    spec = {"paths": "**", "host": "cpu", "gpus": 1, "steps": list(steps), **keys}
    repo = Repo(root, files).specs(a=json.dumps(spec))
    repo.commit()
    repo.git("checkout", "-q", "-b", "feat")
    return repo


def run(repo, *args, status=0):
    """The one job's record, and what its last step says of its tests."""
    results = repo.root.parent / "results"
    repo.run("ci-run", "--results", results, *args, env=GPU, status=status)
    record = json.loads(next(results.glob("*/record.json")).read_text())
    return record, record["steps"][-1]["tests"]


@pytest.fixture
def package(tmp_path):
    return project(tmp_path / "p", PACKAGE, {"run": "true"}, {"tests": {"pytest": "tests", "affected": True}})


def test_only_the_affected_tests_run(package):
    package.write({"lib/a.py": "def one():\n    return 0\n"})
    assert package.plan("--tests")["jobs"][0]["tests"] == ["tests/test_a.py"]
    assert "  tests/test_a.py\n    lib/a.py" in package.run("ci-select", "--tests").stdout
    record, tests = run(package, status=1)
    assert (tests["failed_names"], tests["passed"], tests["left_out"]) == (["tests/test_a.py::test_one"], 0, 1)
    assert (tests["part"], record["machine"]["gpus"]) == ("affected", ["3"])


def test_the_preview_lists_what_always_runs_last_and_by_cause(package):
    helper = "import subprocess\ndef start(command):\n    subprocess.run(command)\n"
    package.write({"lib/shell.py": helper, **{f"tests/test_{n}.py": "from lib.shell import start" for n in "01"}})
    package.commit()
    shown = package.write({"lib/a.py": "one = 0"}).run("ci-select", "--tests", "--base", "HEAD").stdout
    always = "  for any change, because lib/shell.py:2 starts a process:\n    tests/test_0.py\n    tests/test_1.py\n"
    assert shown.endswith("tests/test_a.py\n" + always)


def test_with_no_affected_test_no_gpu_is_leased(package):
    package.write({"lib/unused.py": "def three():\n    return 4\n"})
    record, tests = run(package)
    assert (package.plan("--tests")["jobs"][0]["tests"], tests["part"], record["machine"]["gpus"]) == (
        [],
        "affected",
        [],
    )


@pytest.mark.parametrize("args", [["--label", "ci:full"], ["--event", "push"], ["--event", "merge_group"], ["--all"]])
def test_only_a_pull_request_is_narrowed(package, args):
    package.write({"lib/unused.py": "def three():\n    return 4\n"})
    assert package.plan("--tests", *args)["jobs"][0]["tests"] is None
    tests = run(package, *args)[1]
    assert (tests["passed"], tests["part"]) == (2, "")


def test_a_file_that_cannot_be_placed_runs_every_test(package):
    package.write({"lib/table.csv": "1"})
    assert "all tests, because lib/table.csv" in package.run("ci-select", "--tests").stdout
    assert run(package)[1]["passed"] == 2


def test_if_the_affected_tests_skip_all_tests_show_whether_the_host_is_fit(package):
    skipping = "import pytest\ndef test_it():\n    pytest.skip('no GPU')\n"
    tests = run(package.write({"tests/test_a.py": skipping}))[1]
    assert (tests["passed"], tests["skipped"], tests["part"]) == (1, 1, "")


def test_a_file_that_is_only_named_counts_as_wholly_changed(package):
    assert package.plan("--tests", "--files", "lib/b.py")["jobs"][0]["tests"] == ["tests/test_b.py"]


def test_ctest(tmp_path):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\nadd_library(spare c.c)\n"
    lists += "".join(f"add_executable({name} {name}.c)\nadd_test(NAME {name} COMMAND {name})\n" for name in "ab")
    main = "int main(void) { return 0; }\n"
    files = {"CMakeLists.txt": lists, "a.c": main, "b.c": main, "c.c": "int c;\n", ".gitignore": "build"}
    build = {"run": f"{program('cmake')} -B build > /dev/null && make -C build"}
    repo = project(tmp_path / "p", files, build, {"tests": {"ctest": "--test-dir build", "affected": True}})
    assert repo.write({"c.c": "int d;\n"}).plan("--tests")["jobs"][0]["tests"] is None  # nothing is built here
    record, tests = run(repo)
    assert (tests["left_out"], record["machine"]["gpus"]) == (2, [])
    record, tests = run(repo.write({"b.c": main.replace("0", "1")}), status=1)
    assert (tests["failed_names"], tests["left_out"], record["machine"]["gpus"]) == (["b"], 1, ["3"])
    repo.commit()
    repo.run("bash", "-c", build["run"])
    (share,) = repo.json("ci-select", "replay", "feat", "-n", "1")["tests"].values()
    assert share == {"due": 1, "total": 2}


def test_a_projects_own_selector(tmp_path):
    choose = 'if [[ ${CI_BASE-} ]]; then git cat-file -e "$CI_BASE"; sed -n /^t/p "$CI_CHANGED_FILES"; else ls t*; fi'
    step = {"tests": {"list": choose, "affected": True}, "run": 'sh "$CI_TEST"; [[ $CUDA_VISIBLE_DEVICES == 3 ]]'}
    repo = project(tmp_path / "p", {"t1": "true", "t2": "true"}, step)
    record, tests = run(repo.write({"other": ""}))
    assert (tests["passed"], tests["part"], record["machine"]["gpus"]) == (0, "affected", [])
    assert run(repo.write({"t2": ":"}))[1]["passed"] == 1
    assert run(repo, "--all")[1]["passed"] == 2


def test_the_preview_knows_a_cells_values(tmp_path):
    step = {"tests": {"pytest": '"tests/test_$MATRIX_PART.py"', "affected": True}}
    repo = project(tmp_path / "p", PACKAGE, step, matrix={"part": ["a", "b"]})
    jobs = repo.write({"tests/test_b.py": "def test_it():\n    pass\n"}).plan("--tests")["jobs"]
    assert [job["tests"] for job in jobs] == [[], ["tests/test_b.py"]]


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ("unused", ["no test ran, as the change affects none"]),
        ("a", ["1 test left out", "**tests/test", "assert 0 == 1", "To reproduce"]),
    ],
)
def test_the_gate_tells_what_failed_and_what_was_left_out(package, tmp_path, changed, said):
    package.generate().commit()
    package.write({f"lib/{changed}.py": PACKAGE[f"lib/{changed}.py"].replace("return ", "return 0 * ")})
    brief = {"base": package.git("rev-parse", "HEAD").strip(), "changed": [f"lib/{changed}.py"], "narrowed": ["a"]}
    (tmp_path / "ci-plan").mkdir()
    (tmp_path / "ci-plan/brief.json").write_text(json.dumps(brief))
    files = {f"GITHUB_{name}": tmp_path / name for name in ("ENV", "OUTPUT", "PATH", "STEP_SUMMARY")}
    env = {"GITHUB_ACTIONS": "true", "RUNNER_TEMP": tmp_path, **files, **GPU}
    package.run(".github/ci-gen/scripts/a.sh", env=env, status=None)
    page = tmp_path / "page"
    package.run(
        ".github/ci-gen/ci-gate", env={"CI_RECORDS": tmp_path / "ci-gate", "GITHUB_STEP_SUMMARY": page}, status=1
    )
    assert [text for text in said if text not in page.read_text()] == [], page.read_text()


def test_replay_prices_the_affected_tests_of_each_commit(package):
    package.git("checkout", "-q", "main")
    third = "from lib.unused import three\ndef test_three():\n    assert three()\n"
    changes = [{"lib/a.py": "def one():\n    return 2 - 1\n"}, {"tests/test_c.py": third}, {"lib/table.csv": "1"}]
    for files in changes:
        package.write(files).commit()
    package.write({"times.yml": "times: [{step: 'true', seconds: 10}, {step: pytest tests, seconds: 60}]"})
    args = "ci-select", "replay", "-n", "3", "--by", "commit", "--times", "times.yml"
    result = package.json(*args, "--event", "pull_request")
    assert result["tests"] == {"a, pytest tests": {"due": 1 + 1 + 3, "total": 2 + 3 + 3}}
    (note,) = result["notes"]
    assert "1 change could not be narrowed. Most often: lib/table.csv changed, and is not Python source (1)" in note
    assert [change["seconds"] for change in result["changes"]] == pytest.approx([40, 30, 70])
    assert package.json(*args)["runs"]["push"]["seconds"] == 3 * 70
    assert "5 of 8 tests or test files, 1.60x fewer" in package.run(*args).stdout
    assert package.git("status", "--porcelain").strip() == "?? times.yml"
    listed = package.write({"c.jsonl": '["lib/a.py"]'}).json("ci-select", "replay", "--changes", "c.jsonl")
    assert "a, pytest tests: priced with all its tests for 1 change" in listed["notes"][-1]
