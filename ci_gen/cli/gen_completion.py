"""Print shell completion for all four commands."""

import argparse
from collections.abc import Iterator
from importlib import import_module

from ci_gen.runtime.core.console import OK


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help='load it with: eval "$(ci-gen completion bash)"')


def run(args: argparse.Namespace) -> int:
    import shtab

    for command in ("gen", "select", "run", "report"):
        parser = import_module(f"ci_gen.cli.{command}").parser()
        for action in _actions(parser):
            if action.metavar in ("DIR", "FILE", "PATH", "SOURCE"):
                vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
        print(shtab.complete(parser, args.shell))
    return OK


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        for command in action.choices.values() if isinstance(action.choices, dict) else ():
            yield from _actions(command)
