"""What the specs say, resolved and checked. Text from a spec is `document.Text`, which knows its place."""

import re
from dataclasses import dataclass, field
from typing import Any

from ci_gen.runtime.core.cells import Cell
from ci_gen.spec.diagnostics import Place

Conditions = list[dict[str, list[str]]]  # as `runtime.cells.meets` takes them
Data = dict[str, Any]


def slug(name: str) -> str:
    """A name as a GitHub job id and a file name."""
    return re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name.replace("/", "-")))


@dataclass(frozen=True, kw_only=True)
class Environment:
    """What hosts and suites can both set; a suite's adds to its host's."""

    modules: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    known_failures: tuple[str, ...] = ()
    ccache: bool | str | None = None
    scheduler_options: tuple[str, ...] = ()
    github: Data = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    labels: tuple[str, ...] = ()
    environment: Environment = Environment()
    requires: Data = field(default_factory=dict)  # devices, commands, gpus
    gpu_vendor: str | None = None
    scheduler: str | None = None
    placement: dict[str, dict[str, str]] = field(default_factory=dict)  # by scheduler


@dataclass(frozen=True)
class Matrix:
    cells: tuple[Cell, ...]
    axes: dict[str, list[Any]]  # empty unless the cells are just their product
    flags: dict[str, dict[str, tuple[str, ...]]]  # by axis and value


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    run: str = ""
    action: Data | None = None  # a `uses` step, as GitHub takes it
    when: Conditions = field(default_factory=list)  # empty: in every cell
    env: dict[str, str] = field(default_factory=dict)
    working_directory: str | None = None
    timeout_minutes: float | None = None
    silence_minutes: float | None = None
    always: bool = False
    results: Data | None = None
    active: Data | None = None
    sanitize: dict[str, tuple[str, ...]] = field(default_factory=dict)  # options by tool
    benchmark: Data | None = None


@dataclass(frozen=True, kw_only=True)
class Suite:
    id: str  # `net`, or `framework/nvidia`
    name: str
    component: str
    at: Place
    host: Host
    environment: Environment  # the host's included
    matrix: Matrix
    steps: tuple[Step, ...]
    timeout_minutes: float
    resources: Data  # gpus, cpus, memory_mb, nodes
    artifacts: tuple[str, ...]
    checkout: Data  # inputs for actions/checkout
    events: tuple[str, ...] | None  # None: all; empty: only by name
    advisory: bool
    tiers: dict[str, dict[str, str]]  # by event, then `changed` or `dependency`; and `labels`
    rotations: dict[str, tuple[tuple[int, ...], ...]]  # by tier: sets of cell numbers that take turns
    needs: tuple[str, ...]  # suite ids
    covers: tuple[str, ...]  # suite ids
    hands_over: Data | None = None  # the building half of a split suite: files, relocatable
    receives: str | None = None  # the testing half: the id of the other

    @property
    def slug(self) -> str:
        return slug(self.id)

    @property
    def scripted(self) -> bool:
        return any(step.run for step in self.steps)

    @property
    def native(self) -> bool:
        """Is it a whole GitHub job passed through, with no script?"""
        return "steps" in self.environment.github or "uses" in self.environment.github


@dataclass(frozen=True, kw_only=True)
class Component:
    name: str
    at: Place
    specs: tuple[str, ...]  # the files that define it, the most specific last
    paths: tuple[str, ...]
    on: Data  # by event, the `paths`, `branches` and `tags` that narrow it; and for `schedule`, crons
    depends_on: tuple[str, ...]
    suites: tuple[Suite, ...]

    @property
    def named(self) -> list[Suite]:
        """What its name stands for: not its manual suites, unless it has no other, nor building halves."""
        suites = [suite for suite in self.suites if not suite.hands_over]
        return [suite for suite in suites if suite.events != ()] or suites


@dataclass(frozen=True, kw_only=True)
class Project:
    default_branch: str
    ignore: tuple[str, ...]
    unclaimed: str
    standalone: bool
    schedule: tuple[str, ...]
    triggers: Data
    label_prefix: str | None
    select_on: tuple[str, ...]
    actions: dict[str, str]
    hosts: dict[str, Host]
    unused_templates: tuple[str, ...]
    components: dict[str, Component]
    folders: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]  # each `for-each`: its globs, what they found
    specs: dict[str, str]  # file -> digest
    shared_specs: tuple[str, ...]  # _project.yml, if there is one

    @property
    def suites(self) -> list[Suite]:
        return [suite for component in self.components.values() for suite in component.suites]
