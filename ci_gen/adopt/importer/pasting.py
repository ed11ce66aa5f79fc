"""GitHub pastes an expression's value into a command. A script gets it from a variable, to the same effect."""

import re
from collections.abc import Iterator, Sequence

from ci_gen.adopt.importer.context import EXPRESSION
from ci_gen.adopt.importer.evaluate import Unknown, spelled, value
from ci_gen.runtime.core.cells import Cell, flatten, variable
from ci_gen.spec.model import Data

COMMANDS = "COMMANDS"
EVAL = f'eval "${COMMANDS}"'  # for where only pasting does the same
GUARD = '[ "$GITHUB_ACTIONS" ] || :'  # so that no command runs elsewhere with a value left out
FOLDERS = {"github.workspace": "GITHUB_WORKSPACE", "runner.temp": "RUNNER_TEMP"}

_WORD = r"[\w./:=+,@%-]"
_SYNTAX = re.compile(r"""\$\{\{.*?\}\}|\\.|\$\(|(?<!\S)#[^\n]*|["'()]""", re.DOTALL)
_ALWAYS_A_WORD = re.compile(
    r"github\.(workspace|sha|run_\w+|event_name|repository(_owner)?|server_url|token|event\.(number|before|after))"
    r"|github\.event\.pull_request\.(number|(base|head)\.sha)|runner\.(temp|os|arch)|secrets\.\w+"
    r"|needs\.[\w-]+\.result|steps\.[\w-]+\.(outcome|conclusion)"
)
_ONLY_IN_ACTIONS = re.compile(
    r"\$\{?(GITHUB_(?:SHA|(?:BASE_|HEAD_)?REF(?:_NAME)?|RUN_\w+|EVENT_\w+|REPOSITORY|JOB)|RUNNER_(?:NAME|WORKSPACE))"
    r"(?![\w:+?-])"
)


def without_expressions(run: str, cells: Sequence[Cell], env: Data) -> tuple[str, Data]:
    """The commands, and the variables to add. `env` holds those that the step has; no `cells` if they are computed."""
    names: dict[str, str] = {}
    added: Data = {}
    for expression in dict.fromkeys(text.strip() for text in EXPRESSION.findall(run)):
        name = _own_name(expression, run)
        if not name:
            name = _new_name(expression, f"{run} {' '.join([*env, *added])}")
            added[name] = f"${{{{ {expression} }}}}"
        names[expression] = name
    commands = _with_variables(run, names, cells, env) if names else run
    if commands is None:

        def plain(found: re.Match[str]) -> str:
            return f"${{{{ env.{names[found[1].strip()]} }}}}" if names[found[1].strip()] in added else found[0]

        commands, added = EVAL, added | {COMMANDS: EXPRESSION.sub(plain, run)}
    wanted = [name for name, text in added.items() if name != COMMANDS and _may_be_missing(text)]
    wanted += _ONLY_IN_ACTIONS.findall(run)
    wanted += [
        name
        for name, text in env.items()
        if _may_be_missing(text) and re.search(rf"(\$\{{?|env\.){name}(?![\w:+?-])", run)
    ]
    if wanted:
        commands = " ".join([GUARD, *(f'"${{{name}?}}"' for name in dict.fromkeys(wanted))]) + f"\n{commands}"
    return commands, added


def _may_be_missing(text: str) -> bool:
    """Secrets are empty in a fork's run too, and the runtime asks for what the matrix, a step or a job decides."""
    found = (expression.strip() for expression in EXPRESSION.findall(str(text)))
    known = r"\b(secrets|matrix|steps|needs)\.|^(github\.token|env\.\w+)$"
    return any(expression not in FOLDERS and not re.search(known, expression) for expression in found)


def _own_name(expression: str, run: str) -> str:
    """The variable that holds this value already, if one does."""
    if found := re.fullmatch(r"matrix\.([\w.-]+)", expression):
        name = variable(found[1])
    elif found := re.fullmatch(r"env\.([A-Za-z_]\w*)", expression):
        name = found[1]
    else:
        name = FOLDERS.get(expression, "")
    may_be_sourced = expression.startswith("env.") and re.search(r"(?m)(^|[\s;&])(source|\.)\s", run)
    is_changed = may_be_sourced or re.search(rf"(?<![\w.${{]){name}\b", run)
    return "" if is_changed else name


def _new_name(expression: str, taken: str) -> str:
    """NEEDS_SETUP_TAG for `needs.setup.outputs.tag`."""
    path = re.search(r"[A-Za-z_][\w-]*(\.[\w-]+)+", expression)
    words = [word for word in (path[0] if path else "value").split(".") if word not in ("outputs", "event")]
    stem = re.sub(r"\W", "_", "_".join(words).upper())
    stem = re.sub(r"^(GITHUB|RUNNER|MATRIX)_", r"THE_\1_", stem).replace("THE_GITHUB_", "EVENT_")
    names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, len(taken) + 2))
    return next(name for name in names if not re.search(rf"\b{name}\b", taken))


def _values(expression: str, cells: Sequence[Cell], env: Data) -> list[str] | None:
    """All that it can be; None if that is not known."""
    if _ALWAYS_A_WORD.fullmatch(expression):
        return ["word"]
    if expression.startswith("env.") and expression[4:] in env:
        text = str(env[expression[4:]])
        inner = [_values(part.strip(), cells, {}) for part in EXPRESSION.findall(text)]
        if None in inner:
            return [text] if re.search(r'[$`"\\]', EXPRESSION.sub("", text)) else None
        return [EXPRESSION.sub("word", text), *(one for values in inner for one in values or ())]
    found = [value(expression, {"matrix": cell}) for cell in cells]
    return None if not found or any(isinstance(one, Unknown) for one in found) else list(map(spelled, found))


def _with_variables(run: str, names: dict[str, str], cells: Sequence[Cell], env: Data) -> str | None:
    """None unless a variable does the same as pasted text, which depends on the values and their places."""
    if re.search(r"(?<!<)<<(?!<)|`|\$'|\bcase\b|\$\{[^{}]*\$\{\{", run):
        return None
    result, end, opened = "", 0, [""]
    for token in _tokens(run, opened):
        expression, quote = token[0][3:-2].strip(), opened[-1]
        values = _values(expression, cells, env)
        result += run[end : token.start()]
        command = re.split(r"[\n;&|(]", result.replace("\\\n", " "))[-1]
        # Among a plain command's arguments, bash splits a variable into the same words.
        argument = re.fullmatch(
            r"\s*(?!(export|declare|local|if|then|else|do|while|until|time)\b)[\w./-]+\s[^<>\[{]*", command
        )
        allowed = r'[^$`"\\]*' if quote == '"' else rf"({_WORD}| )*" if argument else r"[\w./+-]+"
        is_plain = quote == '"' if values is None else all(re.fullmatch(allowed, one) for one in values)
        assigns = not argument and quote != '"' and re.match(r"[^\s=]*=", run[token.end() :])
        if not is_plain or assigns or quote == "'" or expression not in names or re.search(r"\$\w*$", result):
            return None
        name, end = names[expression], token.end()
        is_sparse = expression.startswith("matrix.") and any(expression[7:] not in flatten(cell) for cell in cells)
        if is_sparse or (expression.startswith("env.") and name not in env and "set -" in run):
            result += f"${{{name}-}}"
        else:
            result += f"${{{name}}}" if re.match(r"[\w\[$]", run[end:]) else f"${name}"
    result += run[end:]
    return None if "${{" in result else result


def _tokens(run: str, opened: list[str]) -> Iterator[re.Match[str]]:
    """Each expression in a command. `opened` follows the quotes and brackets around it."""
    position = 0
    while token := _SYNTAX.search(run, position):
        text, inside, position = token[0], opened[-1], token.end()
        if text.startswith("${{"):
            yield token
        elif (text[0] == "#" and inside in ("'", '"')) or (text[0] == "\\" and inside == "'"):
            position = token.start() + 1
        elif text == {"(": ")"}.get(inside, inside):
            opened.pop()
        elif inside != "'" and (text == "$(" or (inside != '"' and text in ("'", '"', "("))):
            opened.append(text[-1])
