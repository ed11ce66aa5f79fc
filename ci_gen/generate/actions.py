"""The steps that use GitHub's actions, and the actions of ours that hold what every script's job does alike."""

import json

from ci_gen.generate.emit import Inline
from ci_gen.generate.expressions import all_of
from ci_gen.runtime.job import workflow
from ci_gen.spec.model import Data, Project

PINS = {
    "checkout": "actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "upload-artifact": "actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1",
    "download-artifact": "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
}
# From python-build-standalone, by Node's name for the processor.
_PYTHON_URL = (
    "https://github.com/astral-sh/python-build-standalone/releases/download/20261215/"
    "cpython-3.13.18%2B20261215-{}-unknown-linux-gnu-install_only_stripped.tar.gz"
)
_PYTHON_BUILDS = {
    "x64": ("x86_64", "ff74eb4cbfedf13968cb04545b4626bbcd1c05bf976f7dbaa625cb5143ef44b7"),
    "arm64": ("aarch64", "6ba18019c976442543df14609e3c8d32943a85dff417900cea3fc9290a61748d"),
}
FOR_GATE = "for-gate+"  # starts the names of the artifacts that the gate reads; no job's own has a +
BUILD_DAYS, LOG_DAYS = 3, 14
GATE_DAYS = 30  # for as long as GitHub lets a run be started again

_CLEAN = """\
if [[ -f .gitmodules && -e .git ]]; then
  git -c safe.directory='*' submodule --quiet foreach --recursive 'git clean -ffdxq && git reset -q --hard'
fi
"""
_GIVE_BACK = 'chown -hR "$(stat -c %u:%g "$RUNNER_TEMP")" "$GITHUB_WORKSPACE" "$RUNNER_TEMP"'


def action(project: Project, name: str) -> str:
    return str((PINS | project.actions)[name]).split()[0]


def temporary(path: str) -> str:
    return f"${{{{ runner.temp }}}}/{path}"


def checkout(project: Project, inputs: Data) -> Data:
    return {"uses": action(project, "checkout"), "with": Inline({"persist-credentials": False} | inputs)}


def upload(project: Project, title: str, name: str, path: str, days: int, condition: str = "") -> Data:
    """Bookkeeping: when it fails, as it does on a full quota, the job does not."""
    inputs = {"name": name, "path": path, "overwrite": True, "include-hidden-files": True, "retention-days": days}
    step = {"name": title, "if": condition, "uses": action(project, "upload-artifact"), "with": inputs}
    return {key: value for key, value in step.items() if value} | {"continue-on-error": True}


def download(project: Project, title: str, pattern: str, path: str) -> Data:
    """Whoever reads the files says what it means that they are missing."""
    inputs = {"pattern": pattern, "merge-multiple": True, "path": path}
    return {"name": title, "uses": action(project, "download-artifact"), "with": inputs, "continue-on-error": True}


def python_action() -> Data:
    """In JavaScript, since the runner brings Node into every container and an image may have no curl."""
    builds = {arch: {"url": _PYTHON_URL.format(name), "sha256": sha} for arch, (name, sha) in _PYTHON_BUILDS.items()}
    return {
        "name": "python",
        "description": "Find or fetch a Python for the runtime",
        "inputs": {"builds": {"description": "What to fetch, by processor", "default": json.dumps(builds, indent=2)}},
        "runs": {"using": "node24", "main": "main.mjs"},
    }


def start_action(project: Project) -> Data:
    # actions/checkout cleans the repository, but leaves what an earlier job built in its submodules.
    clean = {"name": "Clean the submodules", "if": all_of("inputs.clean == 'true'"), "shell": "bash", "run": _CLEAN}
    plan = download(project, "Receive the plan", "plan", temporary(workflow.PLAN))
    build = {
        "name": "Receive the build",
        "if": all_of("env.CI_GEN_RECEIVE"),
        "uses": action(project, "download-artifact"),
        "with": {"name": "${{ env.CI_GEN_RECEIVE }}", "path": temporary(workflow.BUILDS)},
        "continue-on-error": True,  # the job says that it is missing
    }
    return {
        "name": "start",
        "description": "Get ready for a runner script",
        "inputs": {"clean": {"description": "Whether the checkout was a clean one", "default": "true"}},
        "runs": {"using": "composite", "steps": [clean, build] if project.standalone else [clean, plan, build]},
    }


def finish_action(project: Project) -> Data:
    job, is_sending = "${{ env.CI_GEN_JOB }}", all_of("env.CI_GEN_SEND")
    build = upload(
        project, "Hand over the build", "${{ env.CI_GEN_SEND }}", temporary(workflow.BUILDS), BUILD_DAYS, is_sending
    )
    build["with"]["if-no-files-found"] = "error"
    del build["continue-on-error"]
    has_record = all_of("always()", "env.CI_GEN_JOB")
    logs = upload(
        project, "Keep the record and logs", job, temporary(f"{workflow.RESULTS}/{job}"), LOG_DAYS, has_record
    )
    has_news = all_of("always()", "env.CI_GEN_FOR_GATE")
    gate = upload(project, "Tell the gate", FOR_GATE + job, temporary(workflow.FOR_GATE), GATE_DAYS, has_news)
    give_back = {
        "name": "Give the container's files to the runner's user",  # or the next job's checkout fails on them
        "if": all_of("always()", "job.container.id"),
        "shell": "bash",
        "run": _GIVE_BACK,
        "continue-on-error": True,
    }
    steps = [build, logs, give_back] if project.standalone else [build, logs, gate, give_back]
    return {
        "name": "finish",
        "description": "Keep what a runner script left, and leave the runner fit for the next job",
        "runs": {"using": "composite", "steps": steps},
    }
