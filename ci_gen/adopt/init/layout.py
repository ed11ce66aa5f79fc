"""Decide which folders become components, and what runs on a GPU host."""

from dataclasses import dataclass

from ci_gen.adopt.init.gpus import GpuCode, Vendor
from ci_gen.adopt.init.recipes import Recipe
from ci_gen.adopt.init.survey import Tree
from ci_gen.runtime.core.console import some


@dataclass(frozen=True, kw_only=True)
class Layout:
    recipe: Recipe
    parent: str  # the folder that holds the components
    components: dict[str, Vendor | None]  # each with the GPU that it needs, if the project as a whole needs none
    untested: list[str]  # the other folders in `parent`
    needs: Vendor | None  # all jobs run on such a GPU
    optional: Vendor | None  # one more suite does, with the recipe's switch or its `gpu_tests`
    notes: list[str]

    @property
    def vendors(self) -> list[Vendor]:
        return list(dict.fromkeys(filter(None, [self.needs, self.optional, *self.components.values()])))


def lay_out(tree: Tree, recipe: Recipe, code: GpuCode, found: tuple[str, list[str]] | None) -> Layout:
    """Only a folder that can run its own tests is a component: more that each ran every test would save nothing."""
    parent, folders = found or ("", [])
    narrowing = recipe.narrowing
    tested = [name for name in folders if narrowing and narrowing.has_tests(tree.within(f"{parent}/{name}"))]
    rest = code.where(tuple(f"{parent}/{name}" for name in tested), inside=False)
    optional = next((vendor for vendor in code.vendors if vendor in recipe.switches), None)
    if recipe.gpu_tests and not tested:
        optional = next(iter(code.vendors), None)
    needs = None if optional else rest.needed
    layout = Layout(
        recipe=recipe,
        parent=parent,
        components={name: None if needs else code.where((f"{parent}/{name}",), inside=True).needed for name in tested},
        untested=[name for name in folders if name not in tested],
        needs=needs,
        optional=optional,
        notes=[],
    )
    if tested and layout.untested:
        layout.notes.append(f"In {parent}/, no tests of their own were found for {some(layout.untested, 8)}.")
    for vendor in code.vendors:
        if vendor in layout.vendors:
            layout.notes.append(f"Found {vendor.title}: give the host {vendor.host} the labels of your GPU runners.")
        else:
            example = code.by_vendor[vendor][0]
            layout.notes.append(f"Some files use {vendor.title}, such as {example}; no job has that GPU yet.")
    return layout
