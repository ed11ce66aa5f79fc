"""The manual's examples work, and its links lead somewhere."""

import re
import shlex

import pytest

from ci_gen.generate.manifest import compile_manifest
from ci_gen.spec.load import load
from ci_gen.spec.schema import SCHEMA
from tests.helpers import CHECKOUT, Repo

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
SPEC = re.compile(r"```yaml\n# (component_specs/\S+)[^\n]*\n(.*?)```", re.DOTALL)


def project(page, folder):
    """The README's specs, with the page's own laid over them."""
    repo = Repo(folder, {f"src/components/{name}/x.c": "" for name in ("cuda", "net")})
    for source in dict.fromkeys([PAGES[0], page]):
        specs = SPEC.findall(source.read_text())
        assert len(specs) == len(dict(specs)), "a page shows each file once"
        repo.write(dict(specs))
    return repo


@pytest.mark.parametrize("page", [page for page in PAGES if SPEC.search(page.read_text())], ids=lambda page: page.name)
def test_spec_examples(page, tmp_path):
    shown = {name for name, _ in SPEC.findall(page.read_text())}
    assert shown <= set(compile_manifest(load(project(page, tmp_path).root)).files())


@pytest.mark.parametrize("name", ["README.md", "docs/saving.md"])
def test_what_ci_select_is_shown_to_print(name, tmp_path):
    repo = project(CHECKOUT / name, tmp_path).generate()
    (command, output), *_ = re.findall(
        r"```console\n\$ (ci-select .*?)\n(.*?)```", (CHECKOUT / name).read_text(), re.DOTALL
    )
    assert repo.run(*shlex.split(command)).stdout == output


def keys(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        for value in schema.values():
            yield from keys(value)


def test_the_reference_names_every_key():
    reference = (CHECKOUT / "docs/specs.md").read_text()
    assert [key for key in set(keys(SCHEMA)) if f"`{key}`" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
