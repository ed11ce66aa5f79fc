"""All that selecting needs of the specs. What a job does is in `job.definition`."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, Optional

from ..core.cells import Cell
from ..core.codec import decode
from ..core.manifest import MANIFEST, Damaged, contents, unseal
from .match import Pattern

Patterns = tuple[Pattern, ...]


class Tier(NamedTuple):
    changed: str = "full"
    dependency: str = "full"


class Stage(NamedTuple):
    """Those cells of a suite that one GitHub job runs, on one host."""

    job: str  # its key in the plan, and its id in the entry workflow
    host: str
    labels: tuple[str, ...] = ()
    cells: Optional[tuple[int, ...]] = None  # by number; None is all
    builds: bool = False  # it only builds, for the stages of a split suite that test
    shared: bool = False  # other components have the same GitHub job, so its matrix holds job ids
    conditional: bool = False  # an `if` that was passed through may skip it
    follows_skips: bool = False  # and does, if any job before it was skipped
    reports: bool = False  # it tells its caller that it ran
    known_failures: tuple[str, ...] = ()
    hold: Literal["", "draft", "label"] = ""
    offline: str = ""  # the reason
    title: str = ""  # its `name`, if that is not `job`
    computed: bool = False  # only GitHub can work out its name or its matrix
    own_matrix: bool = False  # the plan has one job for all the cells that GitHub will work out
    calls: bool = False  # it calls a workflow


class Suite(NamedTuple):
    id: str  # `net`, or `framework/nvidia`
    stages: tuple[Stage, ...]
    digests: tuple[str, ...]  # by cell, of all that defines its jobs
    cells: tuple[Cell, ...] = ({},)
    typed_cells: tuple[Cell, ...] = ()  # for a whole GitHub job, to which 1 and "1" differ
    shards: int = 1
    script: str = ""
    events: Optional[tuple[str, ...]] = None  # None: all; empty: only by name
    advisory: bool = False
    may_fail: bool = False  # `continue-on-error` was passed through
    lenient: bool = False  # each of its steps may fail or be skipped
    uses: Patterns = ()  # the files of the repository's own actions and workflows that it calls
    tiers: Mapping[str, Tier] = {}  # by event
    label_tiers: Mapping[str, str] = {}
    rotations: Mapping[str, tuple[tuple[int, ...], ...]] = {}  # by tier: sets of cells that take turns
    needs: tuple[str, ...] = ()  # suites of this component, and other components
    covers: tuple[str, ...] = ()  # suites
    inputs: Optional[Patterns] = None  # None: all that `ignore` leaves
    # A pass counts again on the same inputs; or only while its pull request stays at that commit; or never.
    reuse: Literal["inputs", "commit", "never"] = "inputs"
    partial: Literal["", "affected", "commands"] = ""  # what may leave out the tests that a change does not reach
    gives: bool = False  # it may leave outputs or artifacts for the suites that wait for it
    takes: bool = False  # it reads the results, outputs or artifacts of those that it waits for
    inherits: bool = False  # it has no clean checkout, so it may use what they left in the workspace
    caches: bool = False  # one of its actions may restore a cache

    @property
    def blocks(self) -> bool:
        """Does its failure fail the run?"""
        return not (self.advisory or self.may_fail)

    @property
    def conditional(self) -> bool:
        return any(stage.conditional for stage in self.stages)

    @property
    def follows_skips(self) -> bool:
        return any(stage.follows_skips for stage in self.stages)

    @property
    def component(self) -> str:
        return self.id.partition("/")[0]

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def manual(self) -> bool:
        return self.events == ()


class Filters(NamedTuple):
    """A component's `on`, for one event."""

    paths: Optional[Patterns] = None
    branches: Optional[Patterns] = None
    tags: Optional[Patterns] = None


class Component(NamedTuple):
    """Nothing here depends on another component's spec, so that changes to different ones merge."""

    name: str
    suites: tuple[Suite, ...]
    specs: tuple[str, ...]
    workflow: str
    files: Mapping[str, str]  # digests of the specs that it was compiled from, and of the files generated for it
    paths: tuple[Patterns, ...] = ()  # a file counts if any of these lists includes it
    despite_ignore: tuple[Patterns, ...] = ()  # the same, with just the patterns that lie wholly within `ignore`
    on: Mapping[str, Filters] = {}
    crons: tuple[str, ...] = ()  # those that run it, if not all
    depends_on: tuple[str, ...] = ()
    for_each: tuple[str, ...] = ()  # the globs that found its folder
    folder: str = ""
    caller: str = ""  # the job of the entry workflow that calls its workflow, unless the entry holds its jobs itself

    @property
    def named(self) -> list[Suite]:
        """What its name stands for: not its manual suites, unless it has no other."""
        return [suite for suite in self.suites if not suite.manual] or list(self.suites)


class Project(NamedTuple):
    tool: str  # the version that compiled it
    default_branch: str
    unclaimed: Literal["everything", "nothing"]
    files: Mapping[str, str]  # digests of _project.yml and of the generated files that all share
    ignore: Patterns = ()
    label_prefix: str = ""  # empty: labels do nothing
    release_branches: Patterns = ()  # pushes to them are tested one by one, as on the default branch
    reuse_days: int = 7
    usual_event: str = "pull_request"  # what a preview plans for


class Manifest(NamedTuple):
    project: Project
    components: Mapping[str, Component]
    suites: Mapping[str, Suite]
    entry: Mapping[str, str]  # digests of the entry workflow's parts

    def files(self) -> dict[str, str]:
        digests: dict[str, str] = {}
        for component in self.components.values():
            digests.update(component.files)
        return {**digests, **self.project.files}

    def awaited(self, suite: Suite) -> list[Suite]:
        """The suites that must pass before this one."""
        found = []
        for name in suite.needs:
            found += self.components[name].named if name in self.components else [self.suites[name]]
        return found

    def upstream(self, suite: Suite) -> list[Suite]:
        """Those that it waits for, directly or not."""
        seen, queue = {suite.id}, [suite]
        for member in queue:
            for other in self.awaited(member):
                if other.id not in seen:
                    seen.add(other.id)
                    queue.append(other)
        return queue[1:]


def assemble(project: Project, components: Iterable[Component], entry: Mapping[str, str]) -> Manifest:
    by_name = {component.name: component for component in components}
    suites = {suite.id: suite for component in by_name.values() for suite in component.suites}
    return Manifest(project, by_name, suites, entry)


def parse(data: bytes) -> Manifest:
    """Raises Damaged."""
    try:
        (project,) = (decode(Project, part) for part in unseal(data, "project").values())
        components = [decode(Component, part) for part in unseal(data, "component").values()]
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise Damaged from None
    return assemble(project, components, {name: str(part) for name, part in unseal(data, "entry").items()})


def read(root: str) -> Manifest:
    return parse(contents(f"{root}/{MANIFEST}"))
