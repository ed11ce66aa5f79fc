"""Look at this folder's build system and layout, and write specs to start from."""

import argparse

from ci_gen.runtime.core.console import OK, count, printable, some
from ci_gen.runtime.core.options import add_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    systems = ("cmake", "autotools", "make", "python")
    parser.add_argument("--build-system", choices=systems, help="which to use, if the project has several")
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    import json
    from pathlib import Path

    from ci_gen.adopt.init import starter

    result = starter.propose(Path.cwd(), args.build_system)
    starter.write(Path.cwd(), result)
    if args.format == "json":
        print(json.dumps(vars(result) | {"files": list(result.files)}))
        return OK
    components = f"{count(len(result.components), 'component')} ({some(result.components, 5)})"
    lines = [
        f"Found {result.build_system}, {components} and the default branch {result.default_branch}.",
        f"Created {', '.join(result.files)}",
        *result.notes,
        "",
        "Next:",
        "  ci-gen          write the workflows and scripts",
        "  ci-run --all    run the jobs here",
        "  ci-gen audit    see what is not tested",
    ]
    print(*map(printable, lines), sep="\n")
    return OK
