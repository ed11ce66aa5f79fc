"""Writing the generated files."""

import shutil

from tests.helpers import CHECKOUT, HOSTS, Repo

SPEC = "host: cpu\npaths: a/**\nsteps: {run: make}\n"


def contents(repo):
    return {str(p.relative_to(repo.root)): p.read_bytes() for p in (repo.root / ".github").rglob("*") if p.is_file()}


def test_the_committed_files_are_up_to_date():
    assert Repo(CHECKOUT).run("ci-gen", "--check").stderr == ""


def test_output_is_deterministic(tmp_path):
    copies = [Repo(shutil.copytree(CHECKOUT / "tests/generate/everything", tmp_path / seed)) for seed in "12"]
    for copy in copies:
        copy.run("ci-gen", env={"PYTHONHASHSEED": copy.root.name})
    assert contents(copies[0]) == contents(copies[1])
    assert copies[0].json("ci-gen") == {"files": []}


def test_check_prints_the_diff_and_writes_nothing(repo):
    before = contents(repo.specs(a=SPEC).generate())
    output = repo.specs(a=SPEC.replace("make", "ninja")).run("ci-gen", "--check", status=1).stdout
    assert "-  make\n" in output and "+  ninja\n" in output
    assert contents(repo) == before


def test_stale_files_go_and_all_others_stay(repo):
    repo.specs(a=SPEC, b=SPEC).generate()
    theirs = {
        ".github/workflows/mine_component.yml": repo.read(".github/workflows/b_component.yml"),
        ".github/workflows/release.yml": "name: release",
        ".github/ci-gen/scripts/notes.bin": b"\xff\0",
    }
    (repo.write(theirs).root / "component_specs/b.yml").unlink()
    removed = {file["path"] for file in repo.json("ci-gen")["files"] if file["change"] == "removed"}
    assert removed == {".github/workflows/b_component.yml", ".github/ci-gen/scripts/b.sh"}
    assert theirs.keys() <= contents(repo).keys()


def test_someone_elses_file_stops_everything(repo):
    before = contents(repo.specs(a=SPEC).write({".github/workflows/a_component.yml": "name: mine"}))
    assert ".github/workflows/a_component.yml" in repo.run("ci-gen", status=2).stderr
    assert contents(repo) == before


def test_a_link_is_not_written_through(repo):
    script = repo.specs(a=SPEC).generate().root / ".github/ci-gen/scripts/a.sh"
    script.symlink_to(script.rename(repo.root / "kept.sh"))
    repo.specs(a=SPEC.replace("make", "ninja")).run("ci-gen", status=2)
    assert "ninja" not in repo.read("kept.sh")


def test_a_failed_write_changes_nothing(repo):
    before = contents(repo.specs(a=SPEC).generate())
    repo.specs(a=SPEC.replace("make", "x" * 9000), b=SPEC).run("bash", "-c", "ulimit -f 8; ci-gen", status=2)
    assert contents(repo) == before


def test_a_merge_conflict_in_generated_files_is_mended(repo):
    before = contents(repo.specs(a=SPEC).generate())
    name = ".github/ci-gen/manifest.json"
    assert contents(repo.write({name: "<<<<<<< HEAD\n" + repo.read(name)}).generate()) == before


def test_actions_are_overridden_in_one_place(repo):
    repo.specs(HOSTS + "actions: {checkout: 'mirror/checkout@abc # v1'}", a=SPEC).generate()
    workflows = repo.read(".github/workflows/ci-gen.yml") + repo.read(".github/workflows/a_component.yml")
    assert (workflows.count("uses: mirror/checkout@abc # v1\n"), workflows.count("actions/checkout")) == (3, 0)
