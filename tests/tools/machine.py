"""A made-up GPU machine: a stand-in nvidia-smi, and a folder that the runtime takes for /dev, /proc and /sys."""

import shlex

from ci_gen.runtime.job import drivers, gpus


class Machine:
    def __init__(self, folder, monkeypatch):
        self.root = folder / "machine"
        monkeypatch.setattr(drivers, "ROOT", str(self.root))
        monkeypatch.setenv("PATH", str(self.root / "bin"))
        for name in (*gpus.DEVICE_VARIABLES, gpus.INTEL_HIERARCHY, "CUDA_DEVICE_ORDER", "SLURM_JOB_ID"):
            monkeypatch.delenv(name, raising=False)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def program(self, name, commands):
        self.write({f"bin/{name}": f"#!/bin/sh\n{commands}\n"})
        (self.root / "bin" / name).chmod(0o755)

    def nvidia(self, *lines, status=0):
        self.program("nvidia-smi", f"printf '%s\\n' {shlex.join(lines)}; exit {status}")

    def amd(self, cards):
        nodes = "sys/class/kfd/kfd/topology/nodes"
        self.write({"dev/kfd": "", f"{nodes}/0/properties": "cpu_cores_count 64\nsimd_count 0\n"})
        for card in range(cards):
            properties = f"simd_count 416\ndrm_render_minor {128 + card}\nunique_id {card + 1}\n"
            self.write({f"{nodes}/{card + 8}/properties": properties, f"dev/dri/renderD{128 + card}": ""})

    def intel(self, stacks_by_address):
        for minor, (address, stacks) in enumerate(stacks_by_address.items(), 128):
            device, link = f"sys/devices/{address}", self.root / f"sys/class/drm/renderD{minor}/device"
            self.write({f"{device}/vendor": "0x8086", f"{device}/device": "0x0bd5" if stacks > 1 else "0x56a0"})
            self.write({f"{device}/drm/card0/gt/gt{stack}/id": "" for stack in range(stacks)})
            self.write({f"dev/dri/renderD{minor}": ""})
            if not link.exists():
                link.parent.mkdir(parents=True)
                link.symlink_to(self.root / device)
