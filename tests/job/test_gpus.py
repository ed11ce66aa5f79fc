"""Finding and leasing GPUs, on made-up machines: a stand-in nvidia-smi, and a folder for /dev and /sys."""

import os
from contextlib import contextmanager
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ci_gen.runtime.job import drivers, gpus
from ci_gen.runtime.job.gpus import CUDA, HIP, LEVEL_ZERO, OPENCL, ROCR
from tests.tools.machine import Machine

many = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


def find(vendor, **variables):
    with mock.patch.dict(os.environ, variables):
        return gpus.find_pool(vendor)


def ids(pool):
    return [device.id for device in pool.devices]


@contextmanager
def lease(pool, wanted):
    held = gpus.try_lease(pool, wanted)
    yield list(held)
    for lock in held.values():
        os.close(lock)


def pick(cards, mask, repeats_end=True):
    """As CUDA and ROCr read a mask: indexes or UUIDs, up to the first that is not valid."""
    if mask is None:
        return cards
    seen = []
    for name in mask.split(","):
        found = [card for index, card in enumerate(cards) if name in (str(index), card)]
        if not found or (found[0] in seen and repeats_end):
            break
        seen += found
    return list(dict.fromkeys(seen))


def hip_sees(cards, env):
    """ROCclr's Device::init, on what ROCr's RvdFilter leaves."""
    return pick(pick(cards, env.get(ROCR)), env.get(HIP) or env.get(CUDA) or None, repeats_end=False)


def level_zero_sees(stacks, env):
    """The compute runtime's parseAffinityMask. `stacks` are (card, stack) in its order."""
    if not env.get(LEVEL_ZERO):
        return set(stacks)
    names = env[LEVEL_ZERO].split(",")
    if env.get("ZE_FLAT_DEVICE_HIERARCHY") == "COMPOSITE":
        return {(card, stack) for card, stack in stacks if str(card) in names or f"{card}.{stack}" in names}
    return {stack for index, stack in enumerate(stacks) if str(index) in names}


def masks(variables, names):
    values = st.lists(st.sampled_from(names), max_size=4).map(",".join)
    return st.fixed_dictionaries({}, optional=dict.fromkeys(variables, values))


def subsets(devices):
    return [devices, *([device] for device in devices)] if devices else []


class TestALeaseStaysInsideWhatTheRunnerWasGiven:
    NVIDIA = tuple(f"GPU-{letter * 4}" for letter in "abcd")
    AMD = tuple(f"GPU-{number:016x}" for number in range(1, 5))
    NUMBERS = ("0", "1", "2", "3", "0", "1", "7", "-1")

    @many
    @given(masks(gpus.DEVICE_VARIABLES, NUMBERS + NVIDIA), st.sampled_from(["nvidia", None]), st.integers(1, 3))
    def test_nvidia(self, machine, given, vendor, wanted):
        machine.nvidia(*(f"GPU {index}: A (UUID: {uuid})" for index, uuid in enumerate(self.NVIDIA)))
        pool, allowed = find(vendor, **given), pick(self.NVIDIA, given.get(CUDA))
        if vendor or CUDA in given:
            assert bool(gpus.shortage(pool, wanted)) == (len(allowed) < wanted)
        with lease(pool, wanted) as held:
            for devices in subsets(held):
                seen = pick(self.NVIDIA, gpus.environment(pool, devices)[CUDA])
                assert seen == [device.uuid for device in devices]
                assert set(seen) <= set(allowed)

    @many
    @given(masks([ROCR, HIP, CUDA, OPENCL], NUMBERS + AMD[:2]), st.sampled_from(["amd", None]), st.integers(1, 3))
    def test_amd(self, machine, given, vendor, wanted):
        machine.amd(4)
        pool = find(vendor, **given)
        with lease(pool, wanted) as held:
            assert len(held) == (0 if gpus.shortage(pool, wanted) else wanted)
            for devices in subsets(held):
                env = gpus.environment(pool, devices)
                assert hip_sees(self.AMD, env) == [device.uuid for device in devices]
                assert set(hip_sees(self.AMD, env)) <= set(hip_sees(self.AMD, given))
                assert env[HIP] == env[CUDA] == env[OPENCL]

    @many
    @given(masks([LEVEL_ZERO], [*NUMBERS[:-1], "0.1", "1.0"]), st.sampled_from(["FLAT", "COMPOSITE"]))
    def test_intel(self, machine, given, hierarchy):
        machine.intel({"0000:29:00.0": 2, "0000:3a:00.0": 2})
        stacks = [(0, 0), (0, 1), (1, 0), (1, 1)]
        given = {**given, "ZE_FLAT_DEVICE_HIERARCHY": hierarchy}
        pool = find("intel", **given)
        seen = [level_zero_sees(stacks, gpus.environment(pool, [device])) for device in pool.devices]
        assert sorted(stack for each in seen for stack in each) == sorted(level_zero_sees(stacks, given))

    @pytest.mark.parametrize(
        ("vendor", "given", "card"),
        [
            ("amd", {ROCR: "3"}, 3),
            (None, {ROCR: "4,5", HIP: "0,1", CUDA: "0,1"}, 4),
            (None, {ROCR: "4,5", CUDA: "1"}, 5),
            ("amd", {ROCR: "2,3", CUDA: "2,3", OPENCL: "2,3", "SLURM_JOB_ID": "1"}, 2),
        ],
    )
    def test_with_no_driver_to_ask(self, machine, vendor, given, card):
        pool = find(vendor, **given)
        env = gpus.environment(pool, pool.devices[:1])
        assert hip_sees(range(8), env) == [card]
        assert env[HIP] == env[CUDA]

    def test_a_privileged_container_that_sees_more_than_it_was_given(self, machine):
        machine.nvidia("GPU 0: A (UUID: GPU-aa)", "GPU 1: A (UUID: GPU-bb)")
        assert ids(find(None, NVIDIA_VISIBLE_DEVICES="GPU-bb")) == ["1"]
        assert ids(find(None, NVIDIA_VISIBLE_DEVICES="4,5")) == ["0", "1"]
        assert ids(find(None, NVIDIA_VISIBLE_DEVICES="none")) == []

    def test_no_devices_means_none_for_every_vendor(self, machine):
        env = gpus.environment(gpus.Pool(), [])
        assert not pick(self.NVIDIA, env[CUDA])
        assert not hip_sees(self.AMD, env)
        assert not level_zero_sees([(0, 0)], env)


class TestALiveGpu:
    @pytest.mark.parametrize("vendor", ["nvidia", None])
    def test_nvidia_smi_fails(self, machine, vendor):
        machine.nvidia("No devices were found", status=6)
        assert "exited with status 6 (No devices were found)" in gpus.shortage(find(vendor, **{CUDA: "0"}), 1)

    def test_nvidia_smi_hangs(self, machine, monkeypatch):
        machine.program("nvidia-smi", "exec /bin/sleep 60")
        monkeypatch.setattr(drivers, "PATIENCE_S", 0.1)
        assert "gave no answer" in gpus.shortage(find("nvidia", **{CUDA: "0"}), 1)

    def test_one_card_is_lost(self, machine):
        machine.nvidia("Unable to determine the device handle for gpu 0000:01:00.0", "GPU 1: A (UUID: GPU-bb)")
        assert [ids(find("nvidia", **{CUDA: mask})) for mask in ("0", "GPU-aa", "1")] == [[], [], ["GPU-bb"]]

    @pytest.mark.parametrize(("vendor", "pci", "variable"), [("nvidia", "0x10de", CUDA), ("amd", "0x1002", ROCR)])
    def test_the_driver_did_not_load(self, machine, vendor, pci, variable):
        machine.write({"sys/bus/pci/devices/0/vendor": pci, "sys/bus/pci/devices/0/class": "0x030200"})
        for named in vendor, None:
            assert "check the driver" in gpus.shortage(find(named, **{variable: "0"}), 1)

    def test_no_other_vendors_gpu_stands_in(self, machine):
        machine.write({"sys/bus/pci/devices/0/vendor": "0x10de", "sys/bus/pci/devices/0/class": "0x030200"})
        machine.nvidia(status=9)
        machine.amd(1)
        assert ids(find(None)) == []

    def test_an_amd_card_that_cannot_be_opened_has_no_number(self, machine):
        machine.amd(3)
        (machine.root / "dev/dri/renderD128").unlink()
        assert [(device.id, device.lock) for device in find("amd").devices] == [
            ("0", "renderD129"),
            ("1", "renderD130"),
        ]
        assert ids(find("amd", **{ROCR: "2"})) == []


class TestLeases:
    def test_a_card_is_one_by_number_and_by_uuid(self, machine):
        machine.nvidia("GPU 0: A (UUID: GPU-aa-1)", "GPU 1: A (UUID: GPU-bb-2)")
        with lease(find(None, **{CUDA: "GPU-aa"}), 1):
            assert gpus.try_lease(find(None), 2) == {}
            with lease(find(None), 1) as held:
                assert [device.id for device in held] == ["1"]
        with lease(find(None), 2) as held:
            assert len(held) == 2

    def test_mig_instances_serve_one_gpu_jobs(self, machine):
        machine.nvidia("GPU 0: A (UUID: GPU-aa)", *(f"  MIG 3g.20gb Device {n}: (UUID: MIG-{n})" for n in (0, 1)))
        pool = find(None)
        assert (ids(pool), gpus.shortage(pool, 1)) == (["MIG-0", "MIG-1"], "")
        assert "only one MIG instance" in gpus.shortage(pool, 2)

    def test_unlike_cards_are_numbered_as_cuda_numbers_them(self, machine, monkeypatch):
        machine.nvidia("GPU 0: Slow (UUID: GPU-aa)", "GPU 1: Fast (UUID: GPU-bb)")
        monkeypatch.setattr(drivers, "_CUDA_ORDER", "print('GPU-bb GPU-aa')")
        assert find(None, **{CUDA: "0"}).devices[0].uuid == "GPU-bb"
        assert find(None, **{CUDA: "0"}, CUDA_DEVICE_ORDER="PCI_BUS_ID").devices[0].uuid == "GPU-aa"
        pool = find(None)
        assert gpus.environment(pool, pool.devices)["CUDA_DEVICE_ORDER"] == "PCI_BUS_ID"

    def test_two_leases_get_two_intel_max_cards(self, machine):
        machine.intel({"0000:29:00.0": 2, "0000:3a:00.0": 2})
        pool, stacks = find("intel"), [(0, 0), (0, 1), (1, 0), (1, 1)]
        with lease(pool, 1) as first, lease(pool, 1) as second:
            assert level_zero_sees(stacks, gpus.environment(pool, first)) == {(0, 0), (0, 1)}
            assert level_zero_sees(stacks, gpus.environment(pool, second)) == {(1, 0), (1, 1)}

    def test_a_stack_and_its_card_exclude_each_other(self, machine):
        machine.intel({"0000:29:00.0": 2})
        cards, stacks = find("intel"), find("intel", ZE_FLAT_DEVICE_HIERARCHY="FLAT")
        with lease(stacks, 1) as first, lease(stacks, 1) as second:
            assert [device.id for device in first + second] == ["0", "1"]
            assert gpus.try_lease(stacks, 1) == gpus.try_lease(cards, 1) == {}
        with lease(cards, 1):
            assert gpus.try_lease(stacks, 1) == {}

    @pytest.mark.parametrize(("order", "discrete"), [("0", "0"), ("1", "1")])
    @pytest.mark.parametrize("hierarchy", ["FLAT", "COMPOSITE"])
    def test_the_processors_own_gpu_is_passed_over(self, machine, order, discrete, hierarchy):
        machine.intel({"0000:00:02.0": 1, "0000:03:00.0": 1})
        assert ids(find("intel", ZE_ENABLE_PCI_ID_DEVICE_ORDER=order, ZE_FLAT_DEVICE_HIERARCHY=hierarchy)) == [discrete]
