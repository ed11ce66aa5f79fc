"""The GPUs that each vendor's driver lists now, in the order in which its runtime counts them."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple, Optional

ROOT = "/"  # of /dev, /proc and /sys
PATIENCE_S = 30
INTEL_ORDER = "ZE_ENABLE_PCI_ID_DEVICE_ORDER"

_NVIDIA_LINE = re.compile(r"^(?:GPU (\d+):|\s+MIG )(.*?)(?:\(UUID: ([^)]+)\))?\s*$")
_PCI_VENDORS = {"nvidia": "0x10de", "amd": "0x1002"}
_PCI_CLASSES = ("0x03", "0x12")  # display controllers and accelerators
_INTEL_MAX = re.compile(r"0x0b(d.|69|6e)")  # the PCI ids of the only cards with several stacks
_INTEGRATED = "0000:00:02.0"  # where Intel's processors have their own GPU
_CUDA_ORDER = """
import ctypes, uuid
cuda, device, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
cuda.cuInit(0)
for index in range(1024):
    if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(name, device):
        break
    print("GPU-%s" % uuid.UUID(bytes=name.raw))
"""


class Card(NamedTuple):
    index: int
    lock: str  # the same in every container and allocation, which the index is not
    uuid: str = ""
    model: str = ""
    instances: tuple[str, ...] = ()  # NVIDIA's MIG instances, by UUID
    node: str = ""  # the device file of an AMD or Intel card
    stacks: int = 1
    integrated: bool = False


class Listing(NamedTuple):
    source: str
    cards: tuple[Card, ...] = ()
    fault: str = ""


def nvidia() -> Optional[Listing]:
    """Like `amd` and `intel`, None if the machine has no trace of the driver."""
    if not shutil.which("nvidia-smi"):
        return _nvidia_files()
    output, fault = _ask(["nvidia-smi", "-L"], dict(os.environ))
    if fault:
        return Listing("nvidia-smi -L", fault=fault)
    cards: list[Card] = []
    for line in filter(None, map(_NVIDIA_LINE.match, output.splitlines())):
        index, model, uuid = line.groups("")
        if index:
            cards.append(Card(int(index), uuid or index, uuid, model.strip()))
        elif cards and uuid:
            cards[-1] = cards[-1]._replace(instances=(*cards[-1].instances, uuid))
    return Listing("nvidia-smi -L", tuple(cards))


def _nvidia_files() -> Optional[Listing]:
    if not _find("proc/driver/nvidia"):
        return Listing("/proc/driver/nvidia", fault="is missing") if has_card("nvidia") else None
    cards: list[Card] = []
    for path in _find("proc/driver/nvidia/gpus/*/information"):
        facts = dict(re.findall(r"^([^:\n]+):[ \t]*(.*)", _read(path), re.MULTILINE))
        uuid, node = facts.get("GPU UUID", "?"), f"nvidia{facts.get('Device Minor')}"
        if _opens(node):
            uuid = "" if "?" in uuid else uuid  # hidden until a program first uses the card
            cards.append(Card(len(cards), uuid or node, uuid, facts.get("Model", "")))
    return Listing("/proc/driver/nvidia", tuple(cards))


def has_card(vendor: str) -> bool:
    """Whether such a GPU is plugged in, whatever the state of its driver."""
    return any(
        _read(f"{device}/vendor") == _PCI_VENDORS.get(vendor) and _read(f"{device}/class").startswith(_PCI_CLASSES)
        for device in _find("sys/bus/pci/devices/*")
    )


def fastest_first(cards: tuple[Card, ...]) -> Optional[tuple[Card, ...]]:
    """The cards in CUDA's default order, which only CUDA knows; None if it does not say."""
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    output, _ = _ask([sys.executable, "-I", "-c", _CUDA_ORDER], env)
    by_uuid = {card.uuid: card for card in cards}
    if sorted(output.split()) != sorted(by_uuid):
        return None
    return tuple(by_uuid[uuid]._replace(index=index) for index, uuid in enumerate(output.split()))


def amd() -> Optional[Listing]:
    if not (_find("sys/class/kfd") or _find("dev/kfd") or has_card("amd") or shutil.which("rocminfo")):
        return None
    if not _opens("kfd"):
        return Listing("/dev/kfd", fault="cannot be opened")
    cards: list[Card] = []
    for node in sorted(_find("sys/class/kfd/kfd/topology/nodes/*"), key=lambda path: int(os.path.basename(path))):
        facts = {name: int(value) for name, value in re.findall(r"(\w+) (\d+)", _read(f"{node}/properties"))}
        render_node = f"renderD{facts.get('drm_render_minor')}"
        # ROCr does not count a card that a container or a control group keeps from it.
        if facts.get("simd_count") and _opens(f"dri/{render_node}"):
            uuid = f"GPU-{facts['unique_id']:016x}" if facts.get("unique_id") else ""
            # Locked by its node, because a card's partitions may share its UUID.
            cards.append(Card(len(cards), render_node, uuid, node=f"/dev/dri/{render_node}"))
    return Listing("/dev/kfd", tuple(cards))


def intel() -> Optional[Listing]:
    """Level Zero's order: by PCI address, with the processor's own GPU last unless the variable says otherwise."""
    by_address_alone = os.environ.get(INTEL_ORDER) == "1"
    found = []
    for node in _find("sys/class/drm/renderD*"):
        device = os.path.realpath(f"{node}/device")
        if _read(f"{device}/vendor") == "0x8086":
            address = os.path.basename(device)
            last = address == _INTEGRATED and not by_address_alone
            found.append((last, address, os.path.basename(node), device))
    if not found:
        return Listing("/dev/dri") if _find("sys/module/i915") or _find("sys/module/xe") else None
    cards: list[Card] = []
    for _, address, render_node, device in sorted(found):
        if _opens(f"dri/{render_node}"):
            node, integrated = f"/dev/dri/{render_node}", address == _INTEGRATED
            cards.append(Card(len(cards), render_node, node=node, stacks=_stacks(device), integrated=integrated))
    return Listing("/dev/dri", tuple(cards))


def _stacks(device: str) -> int:
    if not _INTEL_MAX.fullmatch(_read(f"{device}/device")):
        return 1
    folder = glob.escape(device)
    return len(glob.glob(f"{folder}/tile[0-9]") or glob.glob(f"{folder}/drm/card*/gt/gt[0-9]")) or 1  # xe, or i915


def _ask(command: list[str], env: dict[str, str]) -> tuple[str, str]:
    """What a vendor's tool prints, or else what went wrong."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        try:
            tool = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            status = tool.wait(PATIENCE_S)
        except OSError as error:
            return "", f"did not start ({error.strerror})"
        except subprocess.TimeoutExpired:
            tool.kill()  # and no wait: a process that is stuck in a driver does not die
            return "", f"gave no answer in {PATIENCE_S} s"
        file.seek(0)
        output = file.read().decode(errors="replace")
    if status:
        return "", f"exited with status {status} ({' '.join(output.split())[:300] or 'no output'})"
    return output, ""


def _find(pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(ROOT), pattern)))


def _opens(device: str) -> bool:
    try:
        os.close(os.open(os.path.join(ROOT, "dev", device), os.O_RDWR | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
