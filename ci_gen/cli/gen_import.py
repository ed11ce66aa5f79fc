"""Turn .github/workflows/ into specs, and prove that they select and run the same."""

import argparse
import json
from pathlib import Path

from ci_gen.runtime.core.console import FAILED, OK, UserError, some
from ci_gen.runtime.core.manifest import SPECS
from ci_gen.runtime.core.options import add_format
from ci_gen.runtime.select.drift import spec_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="take only these workflows, by name or path")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--dry-run", action="store_true", help="convert and prove, but write nothing")
    mode.add_argument(
        "--check",
        action="store_true",
        default=argparse.SUPPRESS,
        help="write nothing; prove the specs that are there, as edited",
    )
    add_format(parser)


def run(args: argparse.Namespace) -> int:
    from ci_gen.adopt.importer.advice import advise
    from ci_gen.adopt.importer.convert import compile_specs, convert, write
    from ci_gen.adopt.importer.proof import prove
    from ci_gen.adopt.importer.report import Report
    from ci_gen.adopt.importer.repository import inspect

    repository = inspect(Path.cwd())
    root, writing = repository.root, not (args.check or args.dry_run)
    existing = spec_files(str(root))
    if existing and writing:
        remedy = "move them away to import afresh, or prove them against the workflows with `ci-gen import --check`"
        raise UserError(f"nothing was written, as there are specs already ({some(existing)}); {remedy}")
    if args.check and not existing:
        raise UserError(f"there are no specs in {SPECS}/ to check; run `ci-gen import` first")
    conversion, proof, advice = convert(repository, [Path(file).name for file in args.files]), None, []
    if args.check and not conversion.compiled:
        raise UserError("there is no hand-written workflow to check the specs against; restore the originals first")
    if conversion.compiled:
        project, generated = compile_specs(root, root) if args.check else conversion.compiled
        proof = prove(root, conversion.imported, project, generated, repository.files)
        advice = advise(project)
        if writing:
            write(root, conversion.specs)
    report = Report(conversion, proof, advice, written=writing and bool(proof))
    print(json.dumps(report.data()) if args.format == "json" else report.text())
    return OK if proof and not proof.differences else FAILED
