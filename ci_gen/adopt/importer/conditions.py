"""Join and rewrite the `if` of jobs and steps that move."""

from ci_gen.adopt.importer.context import NO_INPUTS, condition
from ci_gen.adopt.importer.evaluate import has_status, spelled, terms, truth, with_statuses
from ci_gen.spec.model import Data


def condition_of(holder: Data) -> str:
    """What a job or a step tests; empty if nothing."""
    return condition(spelled(holder.get("if"))) or ""


def both(one: str, other: str) -> str:
    """Joined by `&&`, without the parts that are always true."""
    parts = [part for part in (*terms(one), *terms(other)) if truth(part, {}) is not True]
    if len(parts) == 1:
        return parts[0]
    return " && ".join(f"({part})" if _has_or(part) else part for part in parts)


def _has_or(part: str) -> bool:
    """Outside any brackets."""
    return len(terms(f"{part} && true")) == 1


def without_constants(holder: Data) -> Data:
    """A job or a step. Linters object to a condition that is always true, or always false."""
    if truth(condition(spelled(holder.get("continue-on-error"))) or "", {}) is False:
        holder = {key: value for key, value in holder.items() if key != "continue-on-error"}
    test = NO_INPUTS if truth(condition_of(holder), {}) is False else both(condition_of(holder), "")
    return holder | {"if": test} if test else {key: value for key, value in holder.items() if key != "if"}


def is_off(holder: Data) -> bool:
    """After `without_constants`."""
    return holder.get("if") == NO_INPUTS


def explicit(test: str, earlier: list[str]) -> str:
    """The condition, with status functions that look at these jobs only."""
    meanings = statuses(earlier)
    success = f"(!cancelled() && {meanings['success']})" if earlier else "!cancelled()"
    test = test if has_status(test) else both("success()", test)
    test = with_statuses(test, {"success": success, "failure": meanings["failure"]})
    return test if has_status(test) else both("always()", test)


def statuses(earlier: list[str]) -> dict[str, str]:
    """What the status functions say after these jobs, in a run that goes on."""
    failed = " || ".join(f"needs.{name}.result == 'failure'" for name in earlier)
    succeeded = " && ".join(f"needs.{name}.result == 'success'" for name in earlier)
    return {"success": succeeded or "true", "failure": f"({failed or 'false'})", "always": "true", "cancelled": "false"}
