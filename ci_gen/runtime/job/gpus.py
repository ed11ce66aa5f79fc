"""Find the GPUs that this runner was given, and lease them, across all jobs and runners, by lock file."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import shlex
import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..core.console import count
from . import drivers
from .drivers import Card, Listing

LOCKS = "/tmp/ci-gen-gpus"  # not $TMPDIR, which differs between runners; CI_GPU_LOCKS overrides it
CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
OPENCL, LEVEL_ZERO, CONTAINER = "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK", "NVIDIA_VISIBLE_DEVICES"
INTEL_HIERARCHY = "ZE_FLAT_DEVICE_HIERARCHY"
DEVICE_VARIABLES = (CUDA, HIP, ROCR, OPENCL, LEVEL_ZERO)

_READ_BY = {"nvidia": (CUDA,), "amd": (ROCR, HIP, CUDA, OPENCL), "intel": (LEVEL_ZERO,)}
_DRIVERS = {"nvidia": drivers.nvidia, "amd": drivers.amd, "intel": drivers.intel}
_NONE = re.compile(r"|-\d+|10000|none|void|nodevfiles", re.IGNORECASE)  # what people, HTCondor and Slurm set for none
_NO_INTEL_GPU = "-1"  # to Level Zero, an empty mask means all

Masks = dict[str, str]  # the device variables that the runner was started with


class Device(NamedTuple):
    id: str  # as the vendor's variable names it
    uuid: str = ""
    lock: str = ""
    node: str = ""  # the device file of an AMD or Intel card
    stack: int | None = None  # if it is only one stack of an Intel card


class Pool(NamedTuple):
    devices: tuple[Device, ...] = ()
    vendor: str | None = None
    listing: Listing | None = None  # None: there is no driver to ask, so the variables are trusted
    masks: tuple[tuple[str, str], ...] = ()
    numbering: tuple[tuple[str, str], ...] = ()  # the settings under which the ids mean these devices


def find_pool(vendor: str | None) -> Pool:
    masks = {name: os.environ[name] for name in DEVICE_VARIABLES if name in os.environ}
    if vendor:
        listing = _DRIVERS[vendor]()
    else:
        vendor, listing = _detect(masks)
        if masks and not any(name in masks for name in _READ_BY[vendor]):
            masks[_READ_BY[vendor][0]] = next(iter(masks.values()))  # another vendor's variable is all we were told
    resolve = {"nvidia": _nvidia, "amd": _amd, "intel": _intel}[vendor]
    devices, numbering = resolve(listing, masks)
    return Pool(tuple(devices), vendor, listing, tuple(masks.items()), tuple(numbering.items()))


def shortage(pool: Pool, wanted: int) -> str:
    """Why this machine cannot give that many GPUs, with the remedy; empty if it can."""
    if len(_usable(pool, wanted)) >= wanted:
        return ""
    needs, listing = f"needs {count(wanted, 'GPU')}", pool.listing
    if len(pool.devices) >= wanted:
        return f"{needs}, but CUDA shows a program only one MIG instance: use a host with whole GPUs"
    check_driver = "check the driver or, in a container, expose the GPUs (--gpus all)"
    if listing and listing.fault:
        return f"{needs}, but {listing.source} {listing.fault}: {check_driver}"
    given = " ".join(
        f"{name}={shlex.quote(os.environ[name])}" for name in (*DEVICE_VARIABLES, CONTAINER) if name in os.environ
    )
    found = f"{needs}, but found {len(pool.devices)}"
    if not listing:
        return f"{found} by {given}: widen it" if pool.masks else f"{found}, and no GPU driver: {check_driver}"
    if not given or not listing.cards:
        return f"{found} by {listing.source}: {check_driver}"
    return f"{found} by {given}, of {len(listing.cards)} in {listing.source}: widen it, or check for a lost GPU"


def environment(pool: Pool, devices: Sequence[Device]) -> dict[str, str | None]:
    """The variables that show a program these devices and no others. None unsets one."""
    if not devices:
        return {**dict.fromkeys(DEVICE_VARIABLES, ""), LEVEL_ZERO: _NO_INTEL_GPU}
    ids = ",".join(device.id for device in devices)
    env: dict[str, str | None] = {CUDA: ids, HIP: ids, OPENCL: ids, ROCR: None}
    env[LEVEL_ZERO] = ids if re.fullmatch(r"[\d.,]+", ids) else _NO_INTEL_GPU  # it reads only numbers
    if pool.vendor == "amd":  # ROCr hides the other cards, and HIP and OpenCL count within what it shows
        env[ROCR] = ids
        env.update(dict.fromkeys((HIP, CUDA, OPENCL), ",".join(map(str, range(len(devices))))))
    if pool.vendor == "nvidia" and CONTAINER in os.environ and all(device.uuid for device in devices):
        env[CONTAINER] = ",".join(device.uuid for device in devices)
    # Another vendor's variable stays as it is if it gives the runner GPUs of that vendor.
    own = _READ_BY[pool.vendor or "nvidia"]
    given = [value for name, value in pool.masks if name in own]
    env.update((name, value) for name, value in pool.masks if name not in own and value not in given)
    return {**env, **dict(pool.numbering)}


def environment_inside(
    pool: Pool, lease: Sequence[Device], devices: Sequence[Device], files: Sequence[str]
) -> dict[str, str | None]:
    """Like `environment`, for some devices of a lease, in a container that can open only these device files."""
    if not pool.listing or not devices:
        return environment(pool, devices)
    cards, numbering = pool.listing.cards, dict(pool.numbering)
    if pool.vendor == "nvidia":
        numbering["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        order = [card.lock for card in cards if any(device.lock == card.lock for device in lease)]
        only_ours = len(order) == len(lease) == sum(path.startswith("/dev/nvidia") for path in files)
        ids = [str(order.index(device.lock)) if only_ours else device.uuid or device.id for device in devices]
    elif numbering.get(INTEL_HIERARCHY, "COMPOSITE") == "COMPOSITE":  # AMD's too are numbered by card
        order = [card.lock for card in cards if card.node in files]
        parts = ["" if device.stack is None else f".{device.stack}" for device in devices]
        ids = [f"{order.index(device.lock)}{part}" for device, part in zip(devices, parts)]
    else:
        stacks = [(card.lock, stack) for card in cards if card.node in files for stack in range(card.stacks)]
        ids = [str(stacks.index((device.lock, device.stack or 0))) for device in devices]
    inside = pool._replace(masks=(), numbering=tuple(numbering.items()))
    return environment(inside, [device._replace(id=name) for device, name in zip(devices, ids)])


def try_lease(pool: Pool, wanted: int) -> dict[Device, int]:
    """`wanted` free devices, or none at all. Each is ours until its descriptor closes, as it does on a kill."""
    held: dict[Device, int] = {}
    with contextlib.ExitStack() as undo:
        for device in _usable(pool, wanted):
            lock = _try_lock(device)
            if lock is not None:
                undo.callback(os.close, lock)
                held[device] = lock
            if len(held) == wanted:
                undo.pop_all()
                return held
    return {}


def _usable(pool: Pool, wanted: int) -> list[Device]:
    return [device for device in pool.devices if wanted == 1 or not device.lock.startswith("MIG-")]


def _try_lock(device: Device) -> int | None:
    folder = os.environ.get("CI_GPU_LOCKS") or LOCKS
    path = os.path.join(folder, re.sub(r"[^\w.-]", "_", device.lock) + ".lock")
    umask = os.umask(0)  # other users' runners share the locks
    try:
        os.makedirs(folder, mode=0o1777, exist_ok=True)
        # Linux refuses O_CREAT on another user's file in a sticky folder, even if it exists.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
    finally:
        os.umask(umask)
    lock = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    try:
        if device.stack is None:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        else:  # a share of the card, and the one byte of its file that stands for the stack
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, device.stack, 1, 0))
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


def _detect(masks: Masks) -> tuple[str, Listing | None]:
    """For a host that names no vendor. Intel's GPUs count only if a variable names them: most are on the processor."""
    named = [vendor for vendor, names in _READ_BY.items() if any(name in masks for name in names)]
    empty = []
    for vendor in dict.fromkeys([*named, "nvidia", "amd"]):
        listing = _DRIVERS[vendor]()
        if not listing:
            continue
        # A shared image has nvidia-smi on every machine. But no other GPU stands in for a dead one.
        if listing.cards or drivers.has_card(vendor):
            return vendor, listing
        empty.append((vendor, listing))
    if empty:
        return empty[0]
    # Slurm gives every vendor's variable the same value.
    only_amd_explains = any(masks[name] != masks.get(CUDA) for name in (ROCR, HIP, OPENCL) if name in masks)
    return "amd" if only_amd_explains else "nvidia", None


def _nvidia(listing: Listing | None, masks: Masks) -> tuple[list[Device], dict[str, str]]:
    if not listing:
        return _trusted(masks.get(CUDA, "")), {}
    cards, order = listing.cards, "PCI_BUS_ID"  # nvidia-smi's order, and CUDA's among cards of one model
    allowed = _container_devices(cards)
    if CUDA in masks:
        if os.environ.get("CUDA_DEVICE_ORDER") != order and len({card.model for card in cards}) > 1:
            cards, order = drivers.fastest_first(cards) or cards, "FASTEST_FIRST"
        locks = {device.lock for device in allowed}
        named = _until_unknown(_nvidia_device(name, cards) for name in _names(masks[CUDA]))
        allowed = [device for device in named if device.lock in locks]
    if any(card.number != place or card.instances for place, card in enumerate(cards)):
        # A lost or divided card shifts CUDA's numbers, but not nvidia-smi's.
        allowed = [device._replace(id=device.uuid or device.id) for device in allowed]
    return allowed, {"CUDA_DEVICE_ORDER": order}


def _nvidia_device(name: str, cards: Sequence[Card]) -> Device | None:
    """By index or by the start of a UUID. A card that MIG divides stands for its first instance."""
    instances = [uuid for card in cards for uuid in card.instances if uuid.startswith(name)]
    if len(instances) == 1:
        return Device(name, instances[0], instances[0])
    card = _card(name, cards)
    if card and card.instances:
        return _nvidia_devices(card)[0]
    return Device(name, card.uuid, card.lock) if card else None


def _nvidia_devices(card: Card) -> list[Device]:
    return [Device(uuid, uuid, uuid) for uuid in card.instances] or [Device(str(card.number), card.uuid, card.lock)]


def _container_devices(cards: Sequence[Card]) -> list[Device]:
    """Those that NVIDIA_VISIBLE_DEVICES allows. A privileged container, like a bare host, sees the others too."""
    devices = [device for card in cards for device in _nvidia_devices(card)]
    value = os.environ.get(CONTAINER, "all")
    names = _names(value)
    if value == "none":
        return []
    if not names or not all(re.fullmatch(r"\d+(:\d+)?|(GPU|MIG)-.+", name) for name in names):
        return devices  # all, or the engine was told in another way
    if names[0][0].isdigit() and len(cards) <= len({name.partition(":")[0] for name in names}):
        return devices  # the engine has hidden the others, and the indexes are the host's
    allowed = []
    for card in cards:
        whole = any(_card(name, cards) == card for name in names)
        for number, device in enumerate(_nvidia_devices(card)):
            if whole or device.uuid in names or f"{card.number}:{number}" in names:
                allowed.append(device)
    return allowed


def _amd(listing: Listing | None, masks: Masks) -> tuple[list[Device], dict[str, str]]:
    """ROCr's variable picks among the cards. HIP's, or else CUDA's, and OpenCL's pick among what that leaves."""
    inner = [masks[name] for name in (HIP if HIP in masks else CUDA, OPENCL) if name in masks]
    if "SLURM_JOB_ID" in os.environ:  # it repeats ROCr's value in the other variables, and means the same cards
        inner = [mask for mask in inner if mask != masks.get(ROCR)]
    if listing and ROCR in masks:
        shown = _until_unknown(_amd_device(name, listing.cards) for name in _names(masks[ROCR]))
    elif listing:
        shown = [Device(str(card.number), card.uuid, card.lock, card.node) for card in listing.cards]
    elif ROCR in masks:
        shown = _trusted(masks[ROCR])
    else:
        return _common([_trusted(mask) for mask in inner] or [[]]), {}
    by_name = {device.uuid: device for device in shown if device.uuid}
    by_name.update((str(index), device) for index, device in enumerate(shown))
    picks = [_until_unknown(by_name.get(name) for name in _names(mask)) for mask in inner]
    return _common([*picks, shown]), {}


def _amd_device(name: str, cards: Sequence[Card]) -> Device | None:
    card = _card(name, cards)
    return Device(name, card.uuid, card.lock, card.node) if card else None


def _intel(listing: Listing | None, masks: Masks) -> tuple[list[Device], dict[str, str]]:
    """Level Zero numbers each stack of a card as a device, unless the hierarchy is COMPOSITE.

    Where neither the host nor its mask counts stacks, we choose COMPOSITE, so that no two jobs share a card.
    """
    mask = masks.get(LEVEL_ZERO, "")
    if not listing:
        return _trusted(mask), {}
    everything = mask in ("", "default")
    hierarchy = os.environ.get(INTEL_HIERARCHY) or ("COMPOSITE" if everything or "." in mask else "FLAT")
    numbering = {INTEL_HIERARCHY: hierarchy, drivers.INTEL_ORDER: os.environ.get(drivers.INTEL_ORDER) or "0"}
    stacks = [(card, stack) for card in listing.cards for stack in range(card.stacks)]
    if hierarchy == "COMPOSITE":
        devices = [Device(str(card.number), "", card.lock, card.node) for card in listing.cards]
        parts = [Device(f"{card.number}.{stack}", "", card.lock, card.node, stack) for card, stack in stacks]
    else:
        devices = [Device(str(index), "", card.lock, card.node, stack) for index, (card, stack) in enumerate(stacks)]
        parts = []
    if everything:
        discrete = {card.lock for card in listing.cards if not card.integrated}
        return [device for device in devices if device.lock in discrete] or devices, numbering
    names = _names(mask)
    parts = [part for part in parts if part.id.partition(".")[0] not in names]
    return [device for device in devices + parts if device.id in names], numbering


def _names(mask: str) -> list[str]:
    names = []
    for name in map(str.strip, mask.split(",")):
        if _NONE.fullmatch(name):
            break
        names.append(str(int(name)) if name.isdecimal() else name)
    return names


def _trusted(mask: str) -> list[Device]:
    return _until_unknown(Device(name, lock=name) for name in _names(mask))


def _card(name: str, cards: Sequence[Card]) -> Card | None:
    """The one card with this index, or whose UUID starts so."""
    found = [card for card in cards if name == str(card.number) or card.uuid.lower().startswith(name.lower())]
    return found[0] if len(found) == 1 else None


def _until_unknown(devices: Iterable[Device | None]) -> list[Device]:
    """CUDA, ROCr and HIP all stop reading a list at the first name that they do not know, and ROCr at a repeat."""
    known: list[Device] = []
    for device in devices:
        if device is None or any(device.lock == other.lock for other in known):
            break
        known.append(device)
    return known


def _common(lists: list[list[Device]]) -> list[Device]:
    return [device for device in lists[0] if all(device in other for other in lists)]
