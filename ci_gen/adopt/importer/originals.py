"""Read the hand-written workflows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ci_gen.generate.names import WORKFLOWS, mark
from ci_gen.spec import document
from ci_gen.spec.diagnostics import SpecError
from ci_gen.spec.document import given, is_null, listed
from ci_gen.spec.model import Data

OURS = "ci-gen wrote it"
_KEYS = "name description run-name on permissions env defaults concurrency cache-mode jobs".split()  # noqa: SIM905
_JOB_MAPS = ("env", "defaults", "strategy", "outputs")


class Leave(Exception):
    """The workflow stays as it is. The argument is the reason."""


@dataclass(frozen=True)
class Workflow:
    file: str  # its name in .github/workflows
    data: Data  # as `document` reads it

    @property
    def title(self) -> str:
        """What `github.workflow` holds."""
        return str(self.data.get("name", f"{WORKFLOWS}/{self.file}"))

    @property
    def jobs(self) -> dict[str, Data]:
        return {name: given(job) for name, job in self.data["jobs"].items()}

    @property
    def events(self) -> Data:
        on = self.data["on"]
        return dict(on) if isinstance(on, dict) else dict.fromkeys(listed(on))

    def uses(self, action: str) -> Iterator[Data]:
        """The inputs of each step that uses the action."""
        steps = (step for job in self.jobs.values() for step in job.get("steps", ()))
        return (given(step.get("with")) for step in steps if is_action(step, action))


def present(mapping: Any) -> Data:
    """Without its empty keys, whichever loader has read it."""
    return {key: value for key, value in given(mapping).items() if value is not None}


def is_action(step: Data, action: str) -> bool:
    return str(step.get("uses", "")).lower().startswith(f"{action}@")


def stands_alone(step: Data) -> bool:
    """Will the workflow take this step by itself, and not in one process with its neighbours?"""
    return bool(step.keys() & {"uses", "if", "continue-on-error"}) or "${{" in str(step.get("timeout-minutes"))


def workflow_files(root: Path) -> list[str]:
    """What GitHub reads: it looks in no subfolder."""
    return sorted(path.name for path in (root / WORKFLOWS).glob("*") if path.suffix in (".yml", ".yaml"))


def read(root: Path, file: str) -> Workflow:
    path = root / WORKFLOWS / file
    try:
        data = document.read(path, file)
        if f"# {mark(file)}".encode() in path.read_bytes()[:1000]:
            raise Leave(OURS)
    except SpecError as error:
        raise Leave(describe(error)) from None
    except OSError as error:
        raise Leave(f"it cannot be read: {error.strerror}") from None
    if is_null(data):
        raise Leave("it is empty")
    if not isinstance(data, dict) or not given(data).keys() >= {"on", "jobs"} or not given(data["jobs"]):
        raise Leave("it is not a workflow: it needs `on` and `jobs`")
    _check_shape(given(data))
    return Workflow(file, given(data))


def action_file(root: Path, folder: str) -> Path | None:
    """That of a local action, if it is in the repository and is valid YAML."""
    for path in (root / folder / "action.yml", root / folder / "action.yaml"):
        if path.is_file() and path.resolve().is_relative_to(root.resolve()):
            with suppress(SpecError, OSError):
                document.read(path, path.name)
                return path
    return None


def read_action(root: Path, folder: str) -> object:
    path = action_file(root, folder)
    return path and document.read(path, path.name)


def describe(error: SpecError) -> str:
    problem = error.problems[0]
    return f"line {problem.at.line}: {problem.message}; {problem.remedy}"


def _check_shape(data: Data) -> None:
    """As much as the rest of import relies on."""
    key: Any
    for key in data:
        if key not in _KEYS:
            raise Leave(f"line {key.at.line}: '{key}' is not a key of a workflow")
    expect(data["on"], (dict, list, str), "events")
    for event in () if isinstance(data["on"], dict) else listed(data["on"]):
        expect(event, str, "the name of an event")
    for job in data["jobs"].values():
        expect(job, dict, "a job")
        job = given(job)
        if "uses" not in job and not (job.get("steps") and "runs-on" in job):
            raise Leave(f"line {next(iter(job), data['jobs']).at.line}: a job needs `runs-on` and `steps`, or `uses`")
        for step in expect(job.get("steps", []), list, "a list of steps"):
            expect(step, dict, "a step")
        for name in listed(job.get("needs")):
            expect(name, str, "the name of a job")
        expect(job.get("if", ""), str, "a condition")
    for level in (data, *map(given, data["jobs"].values())):
        for key in level.keys() & _JOB_MAPS:
            expect(level[key], dict, f"`{key}` written out as keys and values")
        expect(given(level.get("defaults")).get("run", {}), dict, "`shell` or `working-directory`")


def expect(value: Any, kind: Any, what: str) -> Any:
    if not isinstance(value, kind):
        raise Leave(f"line {value.at.line}: expected {what}")
    return value
