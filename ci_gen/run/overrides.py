"""Apply this machine's override to the jobs that it touches, and say what to write in it."""

import textwrap
from functools import cached_property
from pathlib import Path

from ci_gen.run.source import Source, Specs
from ci_gen.runtime.job import preflight
from ci_gen.runtime.job.definition import Definition
from ci_gen.runtime.select.manifest import Manifest

MAX_REFUSAL = 200  # so that a report has room for the advice after it


class Overridden:
    """A `Source` that compiles the touched suites anew. The plan still comes from the specs as they are."""

    def __init__(self, source: Source, root: Path, path: Path, manifest: Manifest) -> None:
        from ci_gen.spec.override import read_override

        self._source, self._root, self._path, self._override = source, root, path, read_override(path)
        in_use = {stage.host for suite in manifest.suites.values() for stage in suite.stages}
        if not self._override.hosts.keys() <= in_use:
            self._override.check_hosts(self._specs.project.hosts)

    def definitions(self, suite: str) -> tuple[Definition, ...]:
        if not self._touches(suite):
            return self._source.definitions(suite)
        return tuple(own._replace(override=str(self._path)) for own in self._specs.definitions(suite))

    def scripts(self, suite: str) -> dict[str, bytes]:
        return (self._specs if self._touches(suite) else self._source).scripts(suite)

    def _touches(self, suite: str) -> bool:
        hosts = {own.host.name for own in self._source.definitions(suite)}
        return suite in self._override.suites or not hosts.isdisjoint(self._override.hosts)

    @cached_property
    def _specs(self) -> Specs:
        from ci_gen.spec.load import load

        return Specs(load(self._root, override=self._override))


def with_advice(refusal: str, definition: Definition, path: Path) -> str:
    """For a missing module or command, add what to write in the override to go on without it."""
    host, parts, keys = definition.host, [], []
    lacks_module = preflight.MODULE_FAULT in refusal
    if lacks_module and host.modules:
        keys.append("modules: []")
    if preflight.COMMAND_FAULT in refusal and host.requires.commands:
        keys.append("requires: {}")
    if keys:
        parts.append(f'hosts: {{"{host.name}": {{{", ".join(keys)}}}}}')
    if lacks_module and len(definition.modules) > len(host.modules):
        parts.append(f'suites: {{"{definition.suite}": {{modules: []}}}}')
    if not parts:
        return refusal
    lines = " and ".join(f"`{part}`" for part in parts)
    return f"{textwrap.shorten(refusal, MAX_REFUSAL, placeholder=' ...')}; to go on without, write {lines} in {path}"
