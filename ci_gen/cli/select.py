"""The installed `ci-select`: the runtime's selector, which here also follows specs that were edited."""

import argparse
import os

from ci_gen.cli import select_replay
from ci_gen.runtime import __version__
from ci_gen.runtime.core import actions
from ci_gen.runtime.core.console import OK, UserError, printable
from ci_gen.runtime.core.manifest import MANIFEST, find_root
from ci_gen.runtime.core.options import add_commands, execute
from ci_gen.runtime.select import command as select
from ci_gen.runtime.select import show
from ci_gen.runtime.select.drift import spec_drift
from ci_gen.runtime.select.manifest import Manifest, read


def parser() -> argparse.ArgumentParser:
    top = select.parser()
    top.add_argument("--tests", action="store_true", help="also list the affected tests, or say why all run")
    top.set_defaults(run=run)
    add_commands(top, {"replay": select_replay})
    return top


def current_manifest(root: str) -> Manifest:
    """The generated manifest if it is up to date, which saves loading the libraries; otherwise a fresh one."""
    try:
        manifest = read(root)
        if manifest.project.tool == __version__ and not any(spec_drift(root, manifest)):
            return manifest
    except UserError:
        pass
    from pathlib import Path

    from ci_gen.generate.manifest import compile_manifest
    from ci_gen.spec.load import load

    return compile_manifest(load(Path(root)))


def run(args: argparse.Namespace) -> int:
    root = find_root()
    if args.tests:
        return _with_tests(args, root)
    feeds_workflows = actions.in_actions() and not select.names_change(args)
    if feeds_workflows and os.path.exists(os.path.join(root, MANIFEST)):
        return select.select(args, root)  # the plan must fit the workflows that are running
    return select.select(args, root, current_manifest(root))


def _with_tests(args: argparse.Namespace, root: str) -> int:
    import json
    from pathlib import Path

    from ci_gen.run import affected, source

    manifest, definitions = source.open_project(Path(root))
    plan = select.plan_for(args, root, manifest)
    tests = affected.preview(Path(root), plan, source.Jobs(definitions))
    if args.format == "json":
        data = json.loads(show.as_json(plan))
        print(json.dumps(data | {"jobs": [job | {"tests": tests[job["id"]].due} for job in data["jobs"]]}))
    elif args.format == "markdown":
        print(show.as_markdown(plan), "", *(f"    {printable(line)}" for line in affected.as_lines(tests)), sep="\n")
    else:
        print(show.as_text(plan), *map(printable, affected.as_lines(tests)), sep="\n")
    return OK


def main() -> int:
    return execute(parser(), lambda args: args.run(args))
