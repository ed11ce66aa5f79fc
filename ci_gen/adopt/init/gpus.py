"""Find a project's CUDA and HIP code."""

import re
from dataclasses import dataclass

from ci_gen.adopt.init.survey import CODE, Tree, is_ours

MOSTLY = 0.05  # with this share of GPU code, a project that has no switch for it is taken to need a GPU


@dataclass(frozen=True)
class Vendor:
    host: str
    title: str
    module: str  # also the usual name of a Python package's extra
    suffixes: tuple[str, ...]
    sign: re.Pattern[str]  # in a source file
    word: str  # a regular expression for its name in a build option


VENDORS = (
    Vendor(
        "nvidia",
        "CUDA",
        "cuda",
        (".cu", ".cuh"),
        re.compile(r"cuda[A-Z][a-z]|cublas[A-Z_]|[<\"](cuda|nvml)\.h|_ENABLE_CUDA\b|import cupy"),
        "CUDA",
    ),
    Vendor(
        "amd",
        "HIP",
        "rocm",
        (".hip",),
        re.compile(r"hip(?<![A-Za-z]hip)[A-Z][a-z]|[<\"](hip/|hsa\.h|rocm_smi|amd_smi)"),
        "(?:HIP|ROCM)",
    ),
)
_ON_EITHER = re.compile(r"torch\.cuda|import triton")  # PyTorch calls an AMD GPU `cuda` too


@dataclass(frozen=True)
class GpuCode:
    sources: list[str]
    by_vendor: dict[Vendor, list[str]]  # those of the sources that use it

    def where(self, folders: tuple[str, ...], inside: bool) -> "GpuCode":
        def kept(names: list[str]) -> list[str]:
            return [name for name in names if name.startswith(tuple(f"{f}/" for f in folders)) == inside]

        return GpuCode(kept(self.sources), {vendor: kept(names) for vendor, names in self.by_vendor.items()})

    @property
    def vendors(self) -> list[Vendor]:
        """The most used first."""
        used = [vendor for vendor, names in self.by_vendor.items() if names]
        return sorted(used, key=lambda vendor: -len(self.by_vendor[vendor]))

    @property
    def needed(self) -> Vendor | None:
        return next((one for one in self.vendors if len(self.by_vendor[one]) >= MOSTLY * len(self.sources)), None)


def find_gpu_code(tree: Tree) -> GpuCode:
    code = GpuCode(sorted(filter(_is_source, tree.files)), {vendor: [] for vendor in VENDORS})
    on_either = set()
    for name in code.sources:
        text = tree.text(name)
        for vendor in VENDORS:
            if name.endswith(vendor.suffixes) or vendor.sign.search(text):
                code.by_vendor[vendor].append(name)
        if _ON_EITHER.search(text):
            on_either.add(name)
    usual = (code.vendors or VENDORS)[0]
    code.by_vendor[usual] = sorted(on_either.union(code.by_vendor[usual]))
    return code


def _is_source(name: str) -> bool:
    return name.lower().endswith(CODE) and not name.endswith(".sh") and is_ours(name)
