"""Which tests a change reaches. A miss is worse than any saving, so what cannot be followed runs."""

from collections.abc import Mapping
from typing import NamedTuple


class Reach(NamedTuple):
    """Tests are files under pytest, and names under CTest."""

    everything: str = ""  # why every test runs; empty if only those below do
    chains: Mapping[str, tuple[str, ...]] = {}  # by affected test, the way to it from a changed file
    always: Mapping[str, str] = {}  # by test that cannot be followed, why not
