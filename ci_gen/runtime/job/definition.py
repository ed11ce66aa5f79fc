"""What a suite's jobs do on one host, besides the commands in its script. Each suite is a line of the manifest."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Optional

from ..core.cells import BUILD, Cell, Condition, fill_in, job_id, meets, shard_numbers, with_shard
from ..core.codec import decode, encode


class Results(NamedTuple):
    """Where a step's verdicts come from. The first four are regular expressions."""

    passed: str = ""
    failed: str = ""
    skipped: str = ""
    name: str = ""
    junit: tuple[str, ...] = ()
    tap: bool = False
    failure_status: Optional[int] = None
    max_skipped: str = ""  # a number, or a share such as 20%


class Probe(NamedTuple):
    names: tuple[str, ...]
    pattern: str
    after: str = ""


class TestSource(NamedTuple):
    """A step's `tests`."""

    kind: Literal["pytest", "ctest", "list"]
    arguments: str = ""  # shell words for the framework; for `list`, the commands that print the tests
    parallel: Optional[int] = None
    alone: tuple[str, ...] = ()
    timeout_minutes: Optional[float] = None
    retries: int = 0
    affected: bool = False


class Benchmark(NamedTuple):
    """It has one of the first three as its reference."""

    revision: str = ""
    folder: str = ""
    cell: Optional[Mapping[str, str]] = None
    runs: int = 5
    options: tuple[str, ...] = ()


class Step(NamedTuple):
    number: int  # in its suite, as the script names it
    name: str
    id: str = ""
    action: str = ""  # if only a workflow can run it: what it `uses`, or `run` for commands before the checkout
    when: tuple[Condition, ...] = ()
    given: tuple[str, ...] = ()  # the variables whose values only a workflow can work out
    working_directory: str = ""
    timeout_minutes: Optional[float] = None
    silence_minutes: Optional[float] = None
    always: bool = False
    conditional: bool = False  # it has an `if`, which the workflow judges
    may_fail: bool = False
    required: tuple[str, ...] = ()  # those of `given` without which it would test something else
    results: Optional[Results] = None
    active: Optional[Probe] = None
    sanitize: Mapping[str, tuple[str, ...]] = {}  # options by tool
    benchmark: Optional[Benchmark] = None
    tests: Optional[TestSource] = None

    def runs_in(self, cell: Cell) -> bool:
        """Does the script run it there?"""
        return not self.action and (not self.when or meets(cell, self.when))


class Resources(NamedTuple):
    gpus: int = 0
    all_gpus: bool = False  # as many as the machine has, and at least `gpus`
    cpus: Optional[int] = None
    memory_mb: Optional[int] = None
    nodes: Optional[int] = None


class Requires(NamedTuple):
    devices: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    gpus: int = 0


class Host(NamedTuple):
    name: str
    labels: tuple[str, ...] = ()
    requires: Requires = Requires()
    gpu_vendor: Optional[str] = None
    scheduler: str = ""
    placement: Mapping[str, Mapping[str, str]] = {}  # by scheduler
    python: str = ""  # the interpreter for the runtime
    modules: tuple[str, ...] = ()  # its share of the definition's


class Handover(NamedTuple):
    files: tuple[str, ...]
    relocatable: bool = False


class Definition(NamedTuple):
    suite: str  # `net`, or `framework/nvidia`
    host: Host
    default_branch: str
    scripts: tuple[str, ...] = ()  # the host's, if it has one, and the suite's; from the folder of the manifest
    steps: tuple[Step, ...] = ()
    cells: tuple[Cell, ...] = ({},)
    shards: int = 1
    advisory: bool = False
    timeout_minutes: float = 60
    resources: Resources = Resources()
    handover: Optional[Handover] = None  # if the suite is split
    builds: bool = False  # it is the half that builds
    image: str = ""
    container_options: tuple[str, ...] = ()
    container: str = ""  # the image of a `github.container`, which Actions starts by itself
    modules: tuple[str, ...] = ()
    has_setup: bool = False
    given: tuple[str, ...] = ()  # as for a step
    required: tuple[str, ...] = ()
    computed_axes: Optional[tuple[str, ...]] = None  # if the workflow works out the cells: the MATRIX_ names in use
    checkout_path: str = ""  # if the steps fill the workspace: where in it they put the project
    secrets: tuple[str, ...] = ()  # the variables that hold one
    known_failures: tuple[str, ...] = ()
    ccache: Optional[str] = None  # the folder for the caches; empty for the usual one
    artifacts: tuple[str, ...] = ()
    scheduler_options: tuple[str, ...] = ()
    override: str = ""  # under ci-run, the file of this machine's that changed it

    @property
    def id(self) -> str:
        return self.suite + BUILD if self.builds else self.suite

    @property
    def receives(self) -> bool:
        return self.handover is not None and not self.builds


class Job(NamedTuple):
    definition: Definition
    cell: Cell
    shard: int = 0

    @property
    def id(self) -> str:
        return job_id(self.definition.id, with_shard(self.cell, self.shard))

    @property
    def cell_id(self) -> str:
        """What its shards have in common."""
        return job_id(self.definition.id, self.cell)

    @property
    def builder_id(self) -> str:
        """The job that builds this one, if the suite is split; otherwise its own id."""
        return job_id(self.definition.suite + BUILD, self.cell) if self.definition.handover else self.id

    def filled_in(self) -> "Job":
        """Ready to run: with the cell's values in its definition, and without the other cells."""
        shared = self.definition._replace(cells=())
        if "${{" not in repr(shared):
            return self._replace(definition=shared)
        return self._replace(definition=decode(Definition, _filled_in(encode(shared), self.cell)))


def jobs_of(definition: Definition) -> list[Job]:
    return [Job(definition, cell, shard) for cell in definition.cells for shard in shard_numbers(definition.shards)]


def _filled_in(value: object, cell: Cell) -> object:
    if isinstance(value, dict):
        return {key: _filled_in(item, cell) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled_in(item, cell) for item in value]
    return fill_in(value, cell) if isinstance(value, str) else value
