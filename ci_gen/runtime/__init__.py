"""Select jobs, run one job, and judge a run.

ci-gen copies this package into each repository, so it imports only the standard library and runs on
Python 3.9. It starts with no bytecode cache there: hence NamedTuple, which loads faster than dataclasses,
and imports inside the functions that need them.
"""

__version__ = "0.2.0"
