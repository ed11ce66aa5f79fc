"""What the specs say, resolved and checked. Text from a spec is `document.Text`, which knows its place."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ci_gen.runtime.core.cells import Cell, Condition
from ci_gen.runtime.job.definition import Benchmark, Handover, Probe, Requires, Resources, Results, TestSource
from ci_gen.runtime.select.manifest import Tier
from ci_gen.spec.diagnostics import Place

Conditions = tuple[Condition, ...]
Data = dict[str, Any]  # YAML that is GitHub's to read: what a spec passes through, and what becomes a workflow
Rotations = tuple[tuple[int, ...], ...]  # sets of cell numbers that take turns
PathLists = tuple[tuple[str, ...], ...]  # a file counts if any of the lists includes it


def slug(name: str) -> str:
    """A name as a GitHub job id and a file name."""
    return re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9_-]", "_", name.replace("/", "-")))


@dataclass(frozen=True, kw_only=True)
class Environment:
    """What hosts and suites can both set; a suite's adds to its host's."""

    modules: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    container_options: tuple[str, ...] = ()
    known_failures: tuple[str, ...] = ()
    ccache: bool | str | None = None
    scheduler_options: tuple[str, ...] = ()
    github: Data = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    labels: tuple[str, ...] = ()
    environment: Environment = Environment()
    requires: Requires = field(default_factory=Requires)
    gpu_vendor: str | None = None
    scheduler: str = ""
    placement: dict[str, dict[str, str]] = field(default_factory=dict)  # by scheduler
    python: str = ""
    hold: Literal["", "draft", "label"] = ""
    offline: str = ""


@dataclass(frozen=True)
class Matrix:
    cells: tuple[Cell, ...]
    axes: dict[str, list[object]]  # empty unless the cells are just their product
    flags: dict[str, dict[str, tuple[str, ...]]]  # by axis and value


@dataclass(frozen=True, kw_only=True)
class Step:
    number: int  # in its suite, from 1
    name: str
    id: str = ""
    run: str = ""
    action: Data | None = None  # a step that only a workflow can run, as GitHub takes it
    when: Conditions = ()  # empty: in every cell
    condition: str = ""  # the `if` of a `run` step
    may_fail: bool = False
    computed_minutes: str = ""  # the `timeout-minutes` of a `run` step, if it is an expression
    shell: str = ""  # a command with {0} for the file that holds `run`; empty for the script's own bash
    env: dict[str, str] = field(default_factory=dict)
    working_directory: str = ""
    timeout_minutes: float | None = None
    silence_minutes: float | None = None
    always: bool = False
    results: Results | None = None
    active: Probe | None = None
    sanitize: dict[str, tuple[str, ...]] = field(default_factory=dict)  # options by tool
    benchmark: Benchmark | None = None
    tests: TestSource | None = None

    @property
    def stands_alone(self) -> bool:
        """Must it be a step of the workflow by itself?"""
        return bool(self.action or self.condition or self.may_fail or self.computed_minutes)

    @property
    def uses_checkout(self) -> bool:
        return str((self.action or {}).get("uses")).startswith("actions/checkout@")

    @property
    def is_checkout(self) -> bool:
        """A checkout of this repository into the workspace, which replaces ours."""
        action = self.action or {}
        elsewhere = {"path", "repository"}.intersection(action.get("with") or ())
        return self.uses_checkout and not elsewhere


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Those of a suite's cells and steps that run on one host with the same resources."""

    suffix: str  # sets its GitHub job apart from the suite's others
    host: Host
    environment: Environment  # the host's and the suite's
    cells: tuple[int, ...]
    steps: tuple[Step, ...]
    timeout_minutes: float
    resources: Resources
    builds: bool = False  # it only builds, for the other stages of a split suite

    @property
    def native(self) -> bool:
        """Is it a whole GitHub job passed through, with no script?"""
        return "steps" in self.environment.github or "uses" in self.environment.github

    @property
    def finds_python(self) -> bool:
        """Does its script run in a container of GitHub's, where no interpreter has been named for the runtime?"""
        return "container" in self.environment.github and not self.native and not self.host.python

    @property
    def computed(self) -> bool:
        """Does the workflow work out its cells?"""
        return "matrix" in self.environment.github.get("strategy", ())


@dataclass(frozen=True, kw_only=True)
class Suite:
    id: str  # `net`, or `framework/nvidia`
    name: str
    component: str
    at: Place
    environment: Environment  # its own, without its hosts'
    matrix: Matrix
    steps: tuple[Step, ...]
    stages: tuple[Stage, ...]  # the one that builds comes first
    handover: Handover | None
    shards: int
    artifacts: tuple[str, ...]
    checkout: Data  # inputs for actions/checkout
    own_workspace: bool  # its steps fill the workspace, so the scripts are kept outside it
    events: tuple[str, ...] | None  # None: all; empty: only by name
    advisory: bool
    tiers: dict[str, Tier]  # by event
    label_tiers: dict[str, str]
    rotations: dict[str, Rotations]  # by tier
    needs: tuple[str, ...]  # suite ids
    covers: tuple[str, ...]  # suite ids
    inputs: tuple[str, ...] | None = None  # None: all that `ignore` leaves
    reuse: bool | None = None  # None: as far as is safe

    @property
    def slug(self) -> str:
        return slug(self.id)

    @property
    def scripted(self) -> bool:
        return any(not step.action for step in self.steps)

    @property
    def lenient(self) -> bool:
        """May each of its `run` steps fail, or be skipped?"""
        own = [step for step in self.steps if not step.action]
        return bool(own) and all(step.may_fail or (step.condition and "always()" not in step.condition) for step in own)

    @property
    def native(self) -> bool:
        return any(stage.native for stage in self.stages)

    @property
    def job_count(self) -> int:
        return sum(len(stage.cells) * (1 if stage.builds else self.shards) for stage in self.stages)

    def passes_through(self, key: str) -> bool:
        """Does any of its GitHub jobs get this key from a `github` of the suite or a host?"""
        return any(key in stage.environment.github for stage in self.stages)


@dataclass(frozen=True, kw_only=True)
class Component:
    name: str
    at: Place
    specs: tuple[str, ...]  # the files that define it, the most specific last
    paths: PathLists
    on: Mapping[str, Mapping[str, tuple[str, ...]]]  # by event, the `paths`, `branches` and `tags` that narrow it
    crons: tuple[str, ...]  # those that run it, if not all
    depends_on: tuple[str, ...]
    suites: tuple[Suite, ...]
    for_each: tuple[str, ...]  # the globs that found its folder
    folder: str

    @property
    def patterns(self) -> list[str]:
        return list(dict.fromkeys(pattern for patterns in self.paths for pattern in patterns))

    @property
    def named(self) -> list[Suite]:
        """What its name stands for: not its manual suites, unless it has no other."""
        return [suite for suite in self.suites if suite.events != ()] or list(self.suites)


@dataclass(frozen=True, kw_only=True)
class Project:
    default_branch: str
    ignore: tuple[str, ...]
    unclaimed: Literal["everything", "nothing"]
    standalone: bool
    schedule: tuple[str, ...]
    triggers: Data
    label_prefix: str  # empty: labels do nothing
    select_on: tuple[str, ...]
    actions: dict[str, str]
    hosts: dict[str, Host]
    unused_templates: tuple[str, ...]
    components: dict[str, Component]
    specs: dict[str, str]  # file -> digest
    shared_specs: tuple[str, ...]  # _project.yml, if there is one
    reuse: bool = True
    reuse_days: int = 7

    @property
    def suites(self) -> list[Suite]:
        return [suite for component in self.components.values() for suite in component.suites]

    @property
    def hosts_in_use(self) -> list[Host]:
        """Each once for every stage that runs on it."""
        return [stage.host for suite in self.suites for stage in suite.stages]
