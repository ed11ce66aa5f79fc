"""What all four commands share, and installing them."""

import json
import shutil
import sys

import pytest

from ci_gen.runtime import __version__
from tests.helpers import CHECKOUT, EXAMPLE, Repo

COMMANDS = ["ci-gen", "ci-select", "ci-run", "ci-report"]
SUBCOMMANDS = {"ci-gen": "init import audit schema", "ci-select": "replay", "ci-report": "results bench timeline"}


@pytest.mark.parametrize("command", COMMANDS)
def test_version_help_and_bad_usage(repo, command):
    assert repo.run(command, "--version").stdout == f"{command} {__version__}\n"
    assert "usage:" in repo.run(command, "--nonsense", status=2).stderr
    for words in [[name] for name in SUBCOMMANDS.get(command, "").split()] + [[]] * (command != "ci-report"):
        shown = repo.run(command, *words, "--help").stdout
        assert all(text in shown for text in ("-C DIR", "--format", "Exit status"))


@pytest.mark.parametrize("command", ["ci-gen schema", "ci-gen --check", "ci-select --all", "ci-run --all --dry-run"])
def test_a_closed_pipe_is_quiet(command, generated_example):
    done = generated_example.run("bash", "-c", f"exec > >(:); wait $!; {command}", status=141)
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ci-gen au", "audit"),
        ("ci-select --files-", "--files-from"),
        ("ci-run --backend sl", "slurm"),
        ("ci-report results re", "records"),
    ],
)
def test_completion(repo, line, offered):
    repo.write({"records/x": ""})
    script = f"""eval "$(ci-gen completion bash)"; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}
        $(complete -p $COMP_WORDS | sed 's/.*-F //; s/ .*//'); echo "${{COMPREPLY[@]}}" """
    assert repo.run("bash", "-c", script).stdout.strip() == offered


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(tmp_path, source, generated_example):
    """With the libraries of this environment, but not its editable copy of the project."""
    copy, pip = Repo(tmp_path / "source"), [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(CHECKOUT / "ci_gen", copy.root / "ci_gen", ignore=shutil.ignore_patterns("__pycache__"))
    copy.write({name: (CHECKOUT / name).read_bytes() for name in ("pyproject.toml", "README.md", "LICENSE")}).commit()
    package = f"git+{copy.root.as_uri()}"
    if source == "wheel":
        copy.run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, ".")
        (package,) = tmp_path.glob("*.whl")
    copy.run(*pip, "install", "--no-deps", "--no-build-isolation", "--target", tmp_path / "site", package)
    project = Repo(shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns(".github")))
    env = {"PYTHONPATH": tmp_path / "site"}
    assert "/site/" in project.run(sys.executable, "-c", "import ci_gen; print(ci_gen.__file__)", env=env).stdout
    project.run(tmp_path / "site/bin/ci-gen", env=env)
    assert project.read(".github/ci-gen/manifest.json") == generated_example.read(".github/ci-gen/manifest.json")
    assert len(project.json(tmp_path / "site/bin/ci-select", "--files", "src/counters.c", env=env)["jobs"]) == 14


def test_nothing_of_the_users_is_written_over_or_around(repo):
    repo.write({"Makefile": "test:\n", "src/x": "", "README.md": "mine"}).commit()
    repo.run("ci-gen", "--check", "init", status=2)
    assert not (repo.root / "component_specs").exists()
    repo.specs(a="host: cpu\npaths: a\nsteps: {run: 'true'}").run("ci-run", "a")
    assert "specs already" in repo.run("ci-gen", "init", cwd=repo.root / "src", status=2).stderr
    assert "git tracks" in repo.run("ci-report", "results", "-o", "README.md", status=2).stderr
    assert repo.read("README.md") == "mine"


@pytest.mark.parametrize("words", [["ci-gen", "audit"], ["ci-report", "results"]], ids=" ".join)
def test_format_before_or_after_a_subcommand(repo, words):
    repo.specs(a="host: cpu\npaths: '**'\nsteps: {run: 'true'}").commit("x")
    repo.run("ci-run", "a")
    assert json.loads(repo.run(words[0], "--format", "json", words[1]).stdout) == repo.json(*words)


def test_a_catch_all_component_hides_no_missing_dependency(repo):
    specs = {name: f"host: cpu\npaths: src/{name}/**" for name in ("core", "net")}
    repo.write({"src/net/net.c": '#include "../core/core.h"\n'}).specs(lint="host: cpu\npaths: '**'", **specs)
    repo.commit("src/core/core.h")
    assert "src/net/net.c:1" in repo.run("ci-gen", "audit", status=1).stdout
