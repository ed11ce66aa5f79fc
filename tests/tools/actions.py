"""Checking and running GitHub Actions workflows offline."""

import json
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.tools.system import SYSTEM_PATH, installed, loopback_only, merged, program

HERE = Path(__file__).parent
LABELS = ("self-hosted", "ubuntu-latest", "ubuntu-24.04", "ubuntu-22.04")

# Each stand-in's commit, and its inputs with their defaults.
STAND_INS = {
    "upload": (
        "043fb46d1a93c77aae656e7c1c64a875d1fc6a0a",
        {
            "name": "artifact",
            "path": "",
            "if-no-files-found": "warn",
            "overwrite": "false",
            "include-hidden-files": "false",
            "retention-days": "",
            "compression-level": "",
        },
    ),
    "download": (
        "3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c",
        {"name": "", "path": "", "pattern": "", "merge-multiple": "false"},
    ),
}


@pytest.fixture(scope="session")
def lint_workflows():
    """`lint_workflows(root)` checks root/.github and returns the findings: one text for each tool that objects.

    The tools are actionlint (with shellcheck), zizmor at medium severity and up,
    GitHub's own workflow parser, and shellcheck on the generated scripts.
    """
    actionlint, shellcheck = program("actionlint", "actions"), program("shellcheck", "actions")
    zizmor, node, parser = program("zizmor", "zizmor"), program("node"), installed("workflow-parser/parser.cjs")

    def lint(root):
        workflows = sorted(Path(root).resolve().glob(".github/workflows/*.y*ml"))
        scripts = sorted(Path(root).resolve().glob(".github/ci-gen/*/*.sh"))
        assert workflows, f"no workflows in {root}/.github/workflows"
        commands = {
            "actionlint": [actionlint, "-shellcheck", shellcheck, *workflows],
            "zizmor": [zizmor, "--offline", "--quiet", "--strict-collection", "--min-severity=medium", *workflows],
            "workflow-parser": [node, HERE / "parse_workflows.cjs", parser, *workflows],
        }
        if scripts:
            commands["shellcheck"] = [shellcheck, *scripts]
        results = {tool: merged(argv, cwd=root) for tool, argv in commands.items()}
        return [f"{tool}: {result.stdout}" for tool, result in results.items() if result.returncode]

    return lint


@pytest.fixture
def act(tmp_path_factory):
    """`act(repo, event_name, payload, *extra_args, workflow=...)` runs a workflow on this machine, offline.

    It returns a CompletedProcess with all output as text in `stdout`. Its `artifacts` is a folder that holds a folder
    for each uploaded artifact. Jobs get a clean environment with the system's python3, gcc and git. A job runs if one
    of its labels is in LABELS; otherwise act skips it silently, so add "-P", "LABEL=-self-hosted".
    """
    binary, node = program("act", "actions"), program("node")

    def run(repo, event_name, payload, *extra_args, workflow=".github/workflows/ci-gen.yml"):
        home = tmp_path_factory.mktemp("act")
        store = home / "artifacts"
        store.mkdir()
        (home / "event.json").write_text(json.dumps(payload))
        environment = {
            "PATH": f"{SYSTEM_PATH}:{node.parent}",
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "ACT_DISABLE_VERSION_CHECK": "1",
            "DOCKER_HOST": f"unix://{home}/absent.sock",
        }
        argv = [
            *(binary, event_name, "--workflows", workflow, "--eventpath", home / "event.json"),
            *("--action-offline-mode", "--no-cache-server", "--container-daemon-socket=-"),
            "--secret=GITHUB_TOKEN=placeholder",  # or act asks gh for a real one
            *(f"--platform={label}=-self-hosted" for label in LABELS),
            *(f"--local-repository={stand_in(verb, home / verb, store)}" for verb in STAND_INS),
            *extra_args,
        ]
        with loopback_only() as enter:
            result = merged([*enter, *argv], cwd=repo, env=environment, timeout=600)
        result.artifacts = store
        return result

    return run


def stand_in(verb, folder, store):
    """Write an artifact action into a folder, and return act's mapping to it."""
    commit, inputs = STAND_INS[verb]
    command = shlex.join(map(os.fspath, [sys.executable, "-I", HERE / "artifacts.py", verb, store]))
    action = {
        "name": f"{verb}-artifact",
        "description": "An offline stand-in",
        "inputs": {name: {"description": name, "default": default} for name, default in inputs.items()},
        "runs": {
            "using": "composite",
            "steps": [{"shell": "bash", "run": command, "env": {"INPUTS": "${{ toJSON(inputs) }}"}}],
        },
    }
    folder.mkdir()
    (folder / "action.yml").write_text(json.dumps(action))
    return f"actions/{verb}-artifact@{commit}={folder}"
