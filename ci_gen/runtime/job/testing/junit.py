"""The JUnit report that a framework's own option asks for. Each of its processes knows only a part of the tests."""

from __future__ import annotations

import os
import re
from xml.etree import ElementTree

from . import Request
from .ledger import Ledger

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "missing": "error", "skipped": "skipped"}


def write_report(path: str, request: Request, ledger: Ledger) -> None:
    def clean(text: str) -> str:
        return _NOT_XML.sub("?", request.hide(text))

    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=request.source.kind)
    for name, (result, seconds, detail) in ledger.verdicts.items():
        if name in ledger.choice.own:
            owner, short = _pytest_names(name) if request.source.kind == "pytest" else (name, name)
            case = ElementTree.SubElement(
                suite, "testcase", classname=clean(owner), name=clean(short), time=f"{seconds:.3f}"
            )
            if result.state in _TAGS:
                ElementTree.SubElement(case, _TAGS[result.state], message=clean(result.note)).text = clean(detail)
    suite.set("tests", str(len(suite)))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        ledger.fault(f"the report {path} cannot be written: {error.strerror}")


def _pytest_names(nodeid: str) -> tuple[str, str]:
    """The class and the name, as pytest's own report has them."""
    path, bracket, parameters = nodeid.partition("[")
    file, *inner = path.split("::")
    *owner, name = re.sub(r"\.py$", "", file).replace("/", "."), *inner
    return ".".join(owner), name + bracket + parameters
