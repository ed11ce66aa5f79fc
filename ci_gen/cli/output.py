"""One result in several forms: `--format` goes to standard output, and each `--output` to a file."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ci_gen.runtime.core.console import UserError
from ci_gen.runtime.core.options import add_format
from ci_gen.vcs.files import is_tracked

FORMATS = {".txt": "text", ".json": "json", ".md": "markdown", ".html": "html", ".xml": "junit"}


def add_output(parser: argparse.ArgumentParser, suffixes: Iterable[str]) -> None:
    """Add `--format` and `--output` for the formats that these suffixes name. Text and JSON are always offered."""
    offered = list(dict.fromkeys([".txt", ".json", *suffixes]))

    def output_file(text: str) -> Path:
        if Path(text).suffix.lower() not in offered:
            raise argparse.ArgumentTypeError(f"cannot tell the format of {text!r}; end it in {', '.join(offered)}")
        return Path(text)

    add_format(parser, *(FORMATS[suffix] for suffix in offered[2:]))
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        type=output_file,
        metavar="FILE",
        help=f"also write FILE, in the format that its suffix names ({', '.join(offered)}); repeatable",
    )


def emit(args: argparse.Namespace, renderers: Mapping[str, Callable[[], str]]) -> None:
    """Write each `--output` file, then print `--format`. `renderers` is keyed by format name."""
    files = {path: FORMATS[path.suffix.lower()] for path in args.output}
    for path in files:
        if path.exists() and is_tracked(path):
            remedy = "choose another name, or redirect --format"
            raise UserError(f"--output would overwrite {path}, which git tracks; {remedy}")
    texts = {name: renderers[name]().rstrip("\n") + "\n" for name in {*files.values(), args.format}}
    for path, name in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(texts[name], encoding="utf-8", errors="backslashreplace")
    print(texts[args.format], end="")
