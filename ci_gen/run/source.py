"""Where `ci-run` gets the manifest and the scripts: the generated files if they are up to date, or else the specs."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ci_gen.generate.bundle import runtime_files
from ci_gen.runtime import __version__
from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.manifest import HOME, MANIFEST, contents, join, seal
from ci_gen.runtime.job.definition import Definition, Job
from ci_gen.runtime.job.lookup import read_definitions
from ci_gen.runtime.select import plan
from ci_gen.runtime.select.drift import file_digest, read_checked
from ci_gen.runtime.select.manifest import Manifest

if TYPE_CHECKING:
    from ci_gen.spec.model import Project


class Source(Protocol):
    def definitions(self, suite: str) -> tuple[Definition, ...]: ...

    def scripts(self, suite: str) -> dict[str, bytes]:
        """By path from the folder of the manifest."""


class Generated:
    def __init__(self, root: Path) -> None:
        self._home, self._manifest = root / HOME, contents(str(root / MANIFEST))

    def definitions(self, suite: str) -> tuple[Definition, ...]:
        return read_definitions(self._manifest, suite)

    def scripts(self, suite: str) -> dict[str, bytes]:
        names = {name for definition in self.definitions(suite) for name in definition.scripts}
        return {name: (self._home / name).read_bytes().replace(b"\r\n", b"\n") for name in names}


class Specs:
    def __init__(self, project: "Project") -> None:
        self.project, self._suites = project, {suite.id: suite for suite in project.suites}

    def definitions(self, suite: str) -> tuple[Definition, ...]:
        from ci_gen.generate import definitions, limits

        limits.check_steps([self._suites[suite]])
        return definitions.define(self.project, self._suites[suite])

    def scripts(self, suite: str) -> dict[str, bytes]:
        from ci_gen.generate.scripts import scripts_of

        scripts = scripts_of(self.project, self._suites[suite])
        return {path.removeprefix(f"{HOME}/"): text.encode() for path, text in scripts.items()}


def open_project(root: Path) -> tuple[Manifest, Source]:
    try:
        manifest = read_checked(str(root))
        runtime = {path: file_digest(text.encode()) for path, text in runtime_files().items()}
        if manifest.project.tool == __version__ and runtime.items() <= manifest.project.files.items():
            return manifest, Generated(root)
    except UserError:
        pass
    from ci_gen.generate.manifest import compile_manifest
    from ci_gen.spec.load import load

    project = load(root)
    return compile_manifest(project), Specs(project)


class Jobs:
    """Turns planned jobs into runnable ones, and writes the files that those need."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._definitions: dict[str, tuple[Definition, ...]] = {}

    def runnable(self, job: plan.Job) -> Job:
        suite = job.suite.id
        if suite not in self._definitions:
            # Here no runner starts a `github.container`, so the job runs in its image or not at all.
            found = self._source.definitions(suite)
            self._definitions[suite] = tuple(own._replace(image=own.image or own.container) for own in found)
        stages = (own for own in self._definitions[suite] if own.builds == job.stage.builds)
        return Job(next(own for own in stages if job.cell in own.cells), job.cell, job.shard).filled_in()

    def write(self, folder: Path) -> None:
        write_home(folder, self._source, self._definitions)


def write_home(folder: Path, source: Source, suites: dict[str, tuple[Definition, ...]]) -> None:
    """What `ci-job --home` takes, for just these suites. It lies outside the tree, which stays as the user has it."""
    files = {Path(path).name: text.encode() for path, text in runtime_files().items()}
    files[Path(MANIFEST).name] = join("for one run", _lines(suites.items())).encode()
    for suite in suites:
        files |= source.scripts(suite)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def _lines(suites: Iterable[tuple[str, tuple[Definition, ...]]]) -> list[str]:
    return [seal("suite", name, definitions) for name, definitions in suites]
