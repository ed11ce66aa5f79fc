"""Print shell completion for all four commands."""

import argparse
from importlib import import_module

from ci_gen.runtime.console import OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help='load it with: eval "$(ci-gen completion bash)"')


def run(args: argparse.Namespace) -> int:
    import shtab

    for command in ("gen", "select", "run", "report"):
        print(shtab.complete(import_module(f"ci_gen.cli.{command}").parser(), args.shell))
        if args.shell == "bash":
            print(f"compopt -o default ci-{command}")  # file names, where there is nothing else to offer
    return OK
