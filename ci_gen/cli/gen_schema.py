"""Print the JSON Schema of the specs, for editors."""

import argparse
import json

from ci_gen.runtime.core.console import OK
from ci_gen.runtime.core.options import add_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_format(parser)  # both are JSON


def run(args: argparse.Namespace) -> int:
    from ci_gen.spec.schema import SCHEMA

    print(json.dumps(SCHEMA, indent=2))
    return OK
