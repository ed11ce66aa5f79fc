"""What differs from the specs on this machine. Only `ci-run` obeys it, and it never decides what is selected."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from ci_gen.runtime.core.console import suggest
from ci_gen.spec import document, schema
from ci_gen.spec.diagnostics import Problems
from ci_gen.spec.document import listed
from ci_gen.spec.templates import Spec
from ci_gen.spec.validate import validate

_SELECTING = ("hold", "offline")


@dataclass(frozen=True)
class Override:
    hosts: Spec = field(default_factory=dict)
    suites: Spec = field(default_factory=dict)  # by id; one that this branch lacks is passed over

    def host(self, name: str, spec: Spec) -> Spec:
        return _laid_over(spec, self.hosts.get(name))

    def suite(self, suite: str, spec: Spec) -> Spec:
        return _laid_over(spec, self.suites.get(suite))

    def check_hosts(self, known: Collection[str]) -> None:
        problems = Problems()
        for name in self.hosts.keys() - known:
            problems.add(name.at, f"unknown host '{name}'", suggest(name, known))
        problems.check()


NONE = Override()


def read_override(path: Path) -> Override:
    problems = Problems()
    spec = validate(document.read(path, str(path)), schema.OVERRIDE, problems)
    override = Override(document.given(spec.get("hosts")), document.given(spec.get("suites")))
    for key in (key for host in override.hosts.values() for key in host if key in _SELECTING):
        problems.add(key.at, f"an override cannot change '{key}'", "remove it; ci-run runs any suite that you name")
    problems.check()
    return override


def _laid_over(spec: Spec, own: Spec | None) -> Spec:
    """Keys replace the spec's, and an empty one removes it. Known failures add up."""
    if not own:
        return spec
    known = [*listed(spec.get("known-failures")), *listed(own.get("known-failures"))]
    return document.given(spec | own | {"known-failures": known})
