"""The one JSON Schema: it validates specs here, and `ci-gen schema` prints it for editors."""

from typing import Any

from ci_gen.runtime.select.plan import EVENTS

Schema = dict[str, Any]

SANITIZERS = ("memcheck", "racecheck", "initcheck", "synccheck")
ACTIONS = ("checkout", "upload-artifact", "download-artifact")
MAX_MINUTES = 5 * 24 * 60  # what GitHub allows a self-hosted job

_SCALAR = ["string", "number", "boolean"]  # all read as the text that was typed
TEXT: Schema = {"type": _SCALAR}
FLAG: Schema = {"type": "boolean"}
FLAG_OR_TEXT: Schema = {"type": ["boolean", "string"]}
ANY_MAP: Schema = {"type": "object"}
MINUTES: Schema = {"type": "number", "exclusiveMinimum": 0, "maximum": MAX_MINUTES}


def _whole(minimum: int) -> Schema:
    return {"type": "integer", "minimum": minimum, "maximum": 100_000}


def _some(item: Schema) -> Schema:
    """A list, or one item on its own."""
    schema = item | {"type": ["array", *_types(item)], "items": item | {"type": [*_types(item), "null"]}}
    if "enum" in schema:
        schema |= {"if": {"type": "array"}, "else": {"enum": schema["enum"]}}
        del schema["enum"]
    return schema


def _types(schema: Schema) -> list[str]:
    return schema["type"] if isinstance(schema["type"], list) else [schema["type"]]


def _either(*schemas: Schema) -> Schema:
    """A choice between schemas of different types; unlike anyOf, it gives exact errors."""
    merged = {key: value for schema in schemas for key, value in schema.items()}
    return merged | {"type": [name for schema in schemas for name in _types(schema)]}


def _word(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def _named(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value | {"type": [*_types(value), "null"]}}


def _keys(keys: dict[str, tuple[Schema, str]]) -> Schema:
    properties = {key: schema | {"description": about} for key, (schema, about) in keys.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _or_expression(schema: Schema) -> Schema:
    return {"if": {"type": "string", "pattern": r"\$\{\{"}, "else": schema}


def _or_by_cell(schema: Schema) -> tuple[Schema, str]:
    """A key whose value can also be text with `${{ matrix.NAME }}` that gives it."""
    return _or_expression(schema), schema["description"] + " It can be ${{ matrix.NAME }}."


TEXTS = _some(TEXT)
ENV = _named(TEXT)
CELLS = _some(_named(_either(TEXTS, ANY_MAP)))

RESULTS = _keys(
    {
        "passed": (TEXT, "Regular expression for an output line that reports a passed test."),
        "failed": (TEXT, "Regular expression for a failed test. A group (?P<name>...) gives the test's name."),
        "skipped": (TEXT, "Regular expression for a skipped test."),
        "name": (
            TEXT,
            "Regular expression for a line that names the test whose verdict follows; its group is the name.",
        ),
        "failure-status": (
            _whole(1),
            "The exit status that only means that tests failed, which known failures excuse.",
        ),
        "junit": (TEXTS, "Globs of the JUnit XML reports that the step writes."),
        "tap": (FLAG, "The step prints TAP."),
        "max-skipped": (TEXT, "How many tests may skip: a number, or a share such as 20%."),
    }
)
TESTS = _keys(
    {
        "pytest": (TEXT, "pytest's own arguments."),
        "ctest": (TEXT, "CTest's own arguments."),
        "list": (TEXT, "Commands that print one test a line. The step's `run` gets each as $CI_TEST."),
        "parallel": (_whole(1), "At most this many at once (what cores and memory allow)."),
        "alone": (TEXTS, "Globs of tests that share the machine and GPU with none."),
        "timeout-minutes": (MINUTES, "Limit on one test."),
        "retries": (_whole(0), "More tries for a failed test; one that then passes is flaky."),
        "affected": (FLAG, "On pull requests and local changes, only the tests that the change reaches."),
    }
)
ACTIVE = _keys(
    {
        "names": (TEXTS, "What must be active, by exact name."),
        "pattern": (TEXT, "Regular expression for a line that reports something active; its group is the name."),
        "after": (TEXT, "Regular expression; only lines after its first match count."),
    }
)
BENCHMARK = _keys(
    {
        "revision": (TEXT, "Compare with this git revision, run on the same host; `base` is where the change began."),
        "folder": (TEXT, "Compare with the results in this folder."),
        "cell": (ENV, "Compare with the cell that has these values instead."),
        "runs": (_whole(1), "How many times each side runs (5)."),
        "options": (TEXTS, "Options for `ci-report bench`."),
    }
)
STEP = _keys(
    {
        "name": (TEXT, "Shown in logs and reports."),
        "run": (TEXT, "Bash commands. A failing command or pipe fails the step."),
        "tests": (TESTS, "Run tests one by one, as many at once as the machine allows."),
        "when": (CELLS, "Run only in cells that have these values."),
        "env": (ENV, "Environment variables."),
        "working-directory": (TEXT, "Where to start, from the project root."),
        "timeout-minutes": (_or_expression(MINUTES), "Limit on the step's time. An expression counts only in Actions."),
        "silence-minutes": (MINUTES, "Limit on the time without output."),
        "always": (FLAG, "Run after an earlier step has failed too."),
        "results": (RESULTS, "Where the tests' verdicts come from."),
        "active": (ACTIVE, "Names that the step's output must report as active."),
        "sanitize": (_some(_word("all", *SANITIZERS)), "Run once under each of these compute-sanitizer tools."),
        "sanitizer-options": (_keys(dict.fromkeys(SANITIZERS, (TEXTS, "Its options."))), "More options, by tool."),
        "benchmark": (BENCHMARK, "Compare the results that the step writes to $CI_BENCH_DIR with a reference."),
        "uses": (TEXT, "A GitHub action, in place of `run`. Only Actions runs it."),
        "with": (ANY_MAP, "The action's inputs."),
        "id": (TEXT, "A name for `steps.ID.outputs`."),
        "if": (TEXT, "A condition for GitHub to judge. Outside Actions the step is skipped, unless it is always()."),
        "continue-on-error": (TEXT, "Lets the step fail without failing the job."),
        "shell": (TEXT, "What runs the commands, if not bash: sh, python, or a command with {0} for their file."),
    }
)
MATRIX: Schema = {
    "type": "object",
    "properties": {"include": _some(ANY_MAP), "exclude": _some(ANY_MAP)},
    "additionalProperties": _either(TEXT, {"type": ["array", "null"]}, _named(TEXTS)),
}
TIER = _either(
    TEXT,
    _keys(
        {
            "changed": (TEXT, "The tier when the component's own files changed."),
            "dependency": (TEXT, "The tier when it is selected only through another."),
        }
    ),
)
TIERS = _keys(
    dict.fromkeys(EVENTS, (TIER, "full, reduced, pairwise or the name of a subset."))
    | {"labels": (ENV, "Pull-request labels, less their prefix, and the tier that each adds.")}
)
SPLIT = _keys(
    {
        "host": (TEXT, "The host that builds."),
        "after": (TEXT, "The name of the last step that runs there (the first step)."),
        "files": (TEXTS, "Files and folders to hand over, as globs from the project root."),
        "relocatable": (FLAG, "The build works from another path, even if its files mention the old one."),
    }
)
_SHARED = {
    "modules": (TEXTS, "Modules to load in each step (Lmod or Environment Modules)."),
    "setup": (TEXTS, "Commands that start each step's shell, before modules are loaded."),
    "env": (ENV, "Environment variables. ${{ env.NAME }} is one that a module or the set-up has set."),
    "image": (TEXT, "A container image for the steps, through docker, podman or apptainer."),
    "container-options": (TEXTS, "More options for the engine that starts `image`, such as a mount."),
    "known-failures": (TEXTS, "Names or globs of tests that may fail."),
    "ccache": (FLAG_OR_TEXT, "Compile through ccache: true, or the folder for the caches."),
    "github": (ANY_MAP, "Keys for the GitHub job, passed through: container, services, permissions, ..."),
}
PLACEMENT = _keys(
    {
        "host": (TEXT, "The host that runs the suite."),
        "timeout-minutes": (MINUTES, "Limit on a job's time (60)."),
        "gpus": (
            _either(_whole(0), {"type": "string", "pattern": "^all$", "examples": ["2, or all"]}),
            "GPUs that each job leases, or all.",
        ),
        "cpus": (_whole(1), "CPUs to ask a scheduler for."),
        "memory": ({"type": "string", "pattern": "^[1-9][0-9]* ?[MGT]B?$", "examples": ["8G"]}, "Memory to ask for."),
        "nodes": (_whole(1), "Nodes to ask Slurm for."),
    }
)
_BY_CELL = {key: _or_by_cell(rules) for key, rules in PLACEMENT["properties"].items()}
_SUITE = (
    _SHARED
    | _BY_CELL
    | {
        "extends": (TEXTS, "Templates to start from."),
        "matrix": (MATRIX, "Axes, each a list of values or a map from value to build flags; include; exclude."),
        "steps": (_some(STEP), "What each job does."),
        "change-steps": (_named(STEP), "By name of an inherited step, the keys to lay over it."),
        "shards": (_whole(1) | {"maximum": 256}, "Spread each cell's `tests` over this many jobs."),
        "silence-minutes": (MINUTES, "Limit on any step's time without output."),
        "scheduler-options": (TEXTS, "More sbatch options, or lines of an HTCondor submit file."),
        "artifacts": (TEXTS, "Files to keep, as globs from the project root."),
        "checkout": (
            _either(ANY_MAP, FLAG),
            "Inputs for actions/checkout, such as fetch-depth or lfs. false: the steps fill the workspace themselves.",
        ),
        "needs": (TEXTS, "Suites of this component, or other components, that must pass first."),
        "covers": (TEXTS, "Components, or component/suite, whose cells this suite also tests."),
        "split": (SPLIT, "Build on another host, and only test on this one."),
        "tiers": (TIERS, "Which cells run, by event and label. The default is all."),
        "subsets": (_named(CELLS), "Named sets of cells, for `tiers`."),
        "events": (_some(_word(*EVENTS)), "The events that may select the suite (all)."),
        "manual": (FLAG, "Run only when asked for by name."),
        "inputs": (TEXTS, "The files that decide its result, besides those that select it (all that `ignore` leaves)."),
        "reuse": (FLAG, "Whether a pass on the same inputs counts again (unless it publishes or reads the event)."),
        "advisory": (FLAG, "Report a failure without failing the run."),
    }
)
_FILTERS = {
    "paths": (TEXTS, "Used for this event in place of the component's `paths`."),
    "branches": (TEXTS, "Patterns for the branch that is pushed to or merged into."),
}
NARROWING = _keys(
    dict.fromkeys(("pull_request", "merge_group"), (_keys(_FILTERS), "Filters for this event."))
    | {"push": (_keys(_FILTERS | {"tags": (TEXTS, "Patterns for the tag that is pushed.")}), "Filters for pushes.")}
    | {"schedule": (TEXTS, "Which of the project's cron expressions run the component.")}
)
_COMPONENT = _SUITE | {
    "on": (NARROWING, "Narrows the project's triggers for this component."),
    "paths": (TEXTS, "The files that select the component, as GitHub path patterns."),
    "depends-on": (TEXTS, "Components whose changes also select this one."),
    "suites": (_named(_keys(_SUITE)), "Several suites by name. Suite keys beside this one are their defaults."),
}
COMPONENT = _keys(_COMPONENT | {"for-each": (TEXTS, "Globs of folders: the spec stands for one component each.")})
REQUIRES = _keys(
    {
        "devices": (TEXTS, "Device files that must open."),
        "commands": (TEXTS, "Commands that must be on PATH once modules are loaded."),
        "gpus": (_whole(0), "GPUs that must be visible."),
    }
)
HOST = _keys(
    _SHARED
    | {
        "labels": (TEXTS, "Runner labels."),
        "requires": (REQUIRES, "What is checked before any step."),
        "hold": (_word("draft", "label"), "Its jobs wait while the pull request is a draft, or for the label ci:run."),
        "offline": (FLAG_OR_TEXT, "Why it is out of every plan."),
        "python": (TEXT, "The interpreter for the runtime, if not python3."),
        "gpu-vendor": (_word("nvidia", "amd", "intel"), "Whose GPUs count (NVIDIA's, or else AMD's)."),
        "scheduler": (_word("slurm", "htcondor"), "In Actions, the runner submits each job to this scheduler."),
        "slurm": (
            _keys({key: (TEXT, f"sbatch's --{key}.") for key in ("partition", "constraint", "account")}),
            "Where Slurm places this host's jobs.",
        ),
        "htcondor": (
            _keys({"requirements": (TEXT, "A ClassAd expression.")}),
            "Where HTCondor places this host's jobs.",
        ),
        "scheduler-options": _SUITE["scheduler-options"],
    }
)
PROJECT = _keys(
    {
        "version": ({"type": "integer", "enum": [1]}, "The spec format."),
        "default-branch": (TEXT, "The branch that pull requests go into (main)."),
        "ignore": (TEXTS, "Files that select nothing, unless a component names just such files."),
        "unclaimed": (_word("everything", "nothing"), "What a file selects that is neither claimed nor ignored."),
        "reuse": (
            _either(FLAG, _keys({"days": (_whole(1) | {"maximum": 90}, "How long a pass counts (7).")})),
            "Do not run again what passed on the same inputs; false turns this off.",
        ),
        "hosts": (_named(HOST), "Classes of machine."),
        "templates": (_named(_keys(_COMPONENT)), "Shared keys, for `extends`."),
        "workflows": (_word("selected", "standalone"), "standalone: native `paths:` filters and no select job."),
        "schedule": (TEXTS, "Cron expressions (UTC) for runs of everything."),
        "on": (
            _named(_either(ANY_MAP, FLAG)),
            "Triggers that replace the defaults, event by event; false removes one.",
        ),
        "label-prefix": (FLAG_OR_TEXT, "Start of the labels that run more (ci:), or false."),
        "select-on": (TEXTS, "Runner labels for the select and gate jobs (ubuntu-latest)."),
        "actions": (_keys(dict.fromkeys(ACTIONS, (TEXT, "owner/name@commit"))), "Other pins for the actions."),
    }
)
OVERRIDE = _keys(
    {
        "hosts": (_named(HOST), "By host, keys that replace the spec's on this machine."),
        "suites": (
            _named(_keys({**_SHARED, "gpus": (PLACEMENT["properties"]["gpus"], "0 to do without them.")})),
            "The same, by component or component/suite.",
        ),
    }
)
SCHEMA: Schema = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "ci-gen spec",
    "description": "A file in component_specs/: _project.yml, or a component.",
    "anyOf": [{"$ref": "#/$defs/component"}, {"$ref": "#/$defs/project"}],
    "$defs": {"component": COMPONENT, "project": PROJECT},
}
