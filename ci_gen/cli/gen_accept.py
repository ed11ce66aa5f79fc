"""List a run's failed tests as known failures, in the specs or for this machine only."""

import argparse

from ci_gen.runtime.core.console import FAILED, OK, count, printable
from ci_gen.runtime.core.manifest import REGENERATE, find_root
from ci_gen.runtime.core.options import add_format

SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", nargs="?", metavar="RESULTS", help="a folder of results or downloaded artifacts (ci-run's last)")
    add("--local", action="store_true", help="for ci-run on this machine only; no spec changes")
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    import json
    from pathlib import Path

    from ci_gen.adopt.accept import failures, targets
    from ci_gen.report import records
    from ci_gen.runtime.job.cache import results_folder
    from ci_gen.spec.load import load
    from ci_gen.spec.override import NONE, read_override
    from ci_gen.spec.places import override_path

    root = Path(find_root())
    override = override_path(root)
    project = load(root, override=read_override(override) if args.local and override.exists() else NONE)
    found = failures.collect(project, records.load(Path(args.results or results_folder())))
    if not found.entries:
        additions = []
    elif args.local:
        additions = targets.to_override(root, project, override, found.entries)
    else:
        additions = targets.to_specs(root, project, found.entries)
    if args.format == "json":
        added = [{"suite": new.suite, "file": new.file, "entries": new.entries} for new in additions]
        print(json.dumps({"added": added, "remaining": found.remaining}))
        return FAILED if found.remaining else OK
    lines = [] if additions else ["No failed test is left to accept."]
    for new in additions:
        lines.append(f"Added {count(len(new.entries), 'known failure')} of {new.suite} to {new.file}:")
        lines += [f"  {entry}" for entry in new.entries[:SHOWN]]
        if len(new.entries) > SHOWN:
            lines.append(f"  and {len(new.entries) - SHOWN:,} more")
    lines += [f"Will still fail: {what}" for what in found.remaining]
    if additions and not args.local:
        lines.append(f"They hold for every cell of the suite. Now {REGENERATE}.")
    print(*map(printable, lines), sep="\n")
    return FAILED if found.remaining else OK
