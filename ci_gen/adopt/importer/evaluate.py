"""Work out one of GitHub's expressions, as far as what is known allows."""

import json
import math
import re
from collections.abc import Mapping
from enum import Enum

_TOKEN = re.compile(r"'(?:[^']|'')*'|-?\d[\w.]*|[A-Za-z_][\w-]*|&&|\|\||[=!<>]=|\S")
_LENIENT = re.compile(r"""(?P<kept>"(?:[^"\\]|\\.)*")|'(?P<text>[^'"\\]+)'|,(?=\s*[]}])""")
_CONSTANTS = {"true": True, "false": False, "null": None}
_STATUS = re.compile(r"(?i)'[^']*'|(?<![\w.])(success|failure|cancelled|always)\s*\(\s*\)")


class Unknown(Enum):
    ANY = None
    FALSY = False
    TRUTHY = True


class Partly(dict[str, object]):
    """An object of which only these keys are known."""


def value(expression: str, known: Mapping[str, object]) -> object:
    """`known` holds contexts by name. What depends on any other, or cannot be read, is `Unknown`."""
    reader = _Reader(_TOKEN.findall(expression), Partly(known))
    try:
        result = reader.either()
    except (IndexError, ValueError, RecursionError):
        return Unknown.ANY
    return Unknown.ANY if reader.tokens else result


def truth(expression: str, known: Mapping[str, object]) -> bool | None:
    return _truth(value(expression, known))


def terms(condition: str) -> list[str]:
    """The parts that `&&` joins, if all must hold."""
    found, depth, start = [], 0, 0
    for token in _TOKEN.finditer(condition):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0 and token[0] == "||":
            return [condition.strip()]
        if depth == 0 and token[0] == "&&":
            found.append(condition[start : token.start()].strip())
            start = token.end()
    return [*found, condition[start:].strip()] if condition.strip() else []


def has_status(condition: str) -> bool:
    """If it has no status function, GitHub adds `success()`."""
    return any(found[1] for found in _STATUS.finditer(condition))


def with_statuses(condition: str, meanings: Mapping[str, str]) -> str:
    """With these expressions in place of the status functions that they name."""
    return _STATUS.sub(lambda found: meanings.get((found[1] or "").lower(), found[0]), condition)


def spelled(item: object) -> str:
    """A value as GitHub writes it into a command or a variable: 3.10 is `3.1`."""
    if isinstance(item, bool):
        return str(item).lower()
    return "" if item is None else f"{item:.15g}" if isinstance(item, float) else str(item)


class _Reader:
    """One method for each level of precedence."""

    def __init__(self, tokens: list[str], known: Partly) -> None:
        self.tokens, self.known = tokens[::-1], known

    def take(self, *wanted: str) -> str:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in wanted else ""

    def close(self, bracket: str) -> None:
        if not self.take(bracket):
            raise ValueError(bracket)

    def either(self) -> object:
        result = self.both()
        while self.take("||"):
            result = _joined(result, self.both(), decisive=True)
        return result

    def both(self) -> object:
        result = self.comparison()
        while self.take("&&"):
            result = _joined(result, self.comparison(), decisive=False)
        return result

    def comparison(self) -> object:
        result = self.negation()
        while sign := self.take("==", "!=", "<", "<=", ">", ">="):
            other = self.negation()
            is_known = _is_scalar(result) and _is_scalar(other) and sign in ("==", "!=")
            result = _equal(result, other) == (sign == "==") if is_known else Unknown.ANY
        return result

    def negation(self) -> object:
        if self.take("!"):
            holds = _truth(self.negation())
            return Unknown.ANY if holds is None else not holds
        result, is_filtered = self.atom(), False
        while sign := self.take(".", "["):
            key = self.take("*") or (self.tokens.pop() if sign == "." else self.either())
            if sign == "[":
                self.close("]")
            if key == "*":
                result, is_filtered = (result if isinstance(result, list) else Unknown.ANY), True
            elif is_filtered and isinstance(result, list):
                result = [_member(item, key) for item in result]
            else:
                result = _member(result, key)
        return result

    def atom(self) -> object:
        token = self.tokens.pop()
        if token == "(":
            result = self.either()
            self.close(")")
            return result
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if not (token[0].isalpha() or token[0] == "_"):
            return float(token)
        if not self.take("("):
            return _CONSTANTS[token] if token in _CONSTANTS else _member(self.known, token)
        arguments = []
        while not self.take(")"):
            arguments.append(self.either())
            self.take(",")
        return _call(token.lower(), arguments)


def _truth(item: object) -> bool | None:
    if isinstance(item, Unknown):
        return None if item is Unknown.ANY else item is Unknown.TRUTHY
    return isinstance(item, dict | list) or bool(item)


def _joined(left: object, right: object, decisive: bool) -> object:
    """`||` or `&&`: the left side if its truth is the `decisive` one, or else the right."""
    if _truth(left) is None:
        return Unknown(decisive) if _truth(right) is decisive else Unknown.ANY
    return left if _truth(left) is decisive else right


def _is_scalar(item: object) -> bool:
    return not isinstance(item, Unknown | dict | list)


def _equal(one: object, other: object) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        return one.lower() == other.lower()
    return _number(one) == _number(other)


def _number(item: object) -> float:
    try:
        return float(item if isinstance(item, str | int | float) and item else 0)
    except ValueError:
        return math.nan


def _member(holder: object, key: object) -> object:
    if isinstance(holder, Unknown) or isinstance(key, Unknown):
        return Unknown.ANY
    if isinstance(holder, list) and isinstance(key, float) and 0 <= key < len(holder):
        return holder[int(key)]
    if not isinstance(holder, dict):
        return None
    found = (item for name, item in holder.items() if str(name).lower() == spelled(key).lower())
    return next(found, Unknown.ANY if isinstance(holder, Partly) else None)


def _call(name: str, arguments: list[object]) -> object:
    if name == "contains" and isinstance(arguments[0], list) and all(map(_is_scalar, [*arguments[0], arguments[1]])):
        return any(_equal(item, arguments[1]) for item in arguments[0])
    if name == "case":
        for test, result in zip(arguments[::2], arguments[1::2], strict=False):
            if _truth(test) is not False:
                return result if _truth(test) else Unknown.ANY
        return arguments[-1]
    if not all(map(_is_scalar, arguments)):
        return Unknown.ANY
    texts = [spelled(argument) for argument in arguments]
    match name:
        case "contains":
            return texts[1].lower() in texts[0].lower()
        case "startswith":
            return texts[0].lower().startswith(texts[1].lower())
        case "endswith":
            return texts[0].lower().endswith(texts[1].lower())
        case "format":
            return re.sub(r"\{\{|\}\}|\{(\d+)\}", lambda it: texts[int(it[1]) + 1] if it[1] else it[0][0], texts[0])
        case "fromjson":
            return _from_json(texts[0])
    return Unknown.ANY


def _from_json(text: str) -> object:
    """GitHub also takes single quotes, and a comma after the last item."""
    return json.loads(
        _LENIENT.sub(lambda found: found["kept"] or (f'"{found["text"]}"' if found["text"] else ""), text)
    )
