"""Sorting the metadata that tools collect by themselves: which of it says that two runs are the same experiment?"""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

SETUP = re.compile(r"cluster|compiler|cmake|flags|systype|build_?type|^(mpi|arch|num_cpus)$")
# What differs between repeats or revisions of one experiment, as a whole word of the key.
INCIDENTAL = re.compile(
    r"^(cali|spot|opts|adiak)\b|^(machine_build|built by|caches|load_avg|mhz_per_cpu|figure_of_merit)$|_enabled$"
    r"|(?<![a-z])("
    r"(launch|build)?(date|day)|(wall|sys|cpu|run|start|end)?time|timestamp|elapsed|fom|user(name)?|u?uid|pid"
    r"|(job|run)[_.]?id|trial|repetition|host(name|list)?|nodelist|libraries|executable(path)?|directory|dir|cwd"
    r"|version|revision|commit|git|sha|hash|branch"
    r")(?![a-z])(?![_. ]?(steps?|size|table))"
)


def classify(found: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The workload and the setup. An unknown key counts as workload, so unlike runs are never pooled by accident."""
    setup = {key: value for key, value in found.items() if SETUP.search(key.lower())}
    workload = {key: value for key, value in found.items() if key not in setup and not INCIDENTAL.search(key.lower())}
    return workload, setup


def basename(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]


def moment(text: str) -> datetime | None:
    """A time given in ISO form or as seconds since 1970."""
    try:
        when = datetime.fromtimestamp(int(text), UTC) if text.isdigit() else datetime.fromisoformat(text)
    except (ValueError, OverflowError, OSError):
        return None
    return when if when.tzinfo else when.replace(tzinfo=UTC)
