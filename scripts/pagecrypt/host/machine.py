"""What this machine is. Everything here only reads, and nothing names the machine or its users."""

import ctypes
import mmap
import os
import platform
from pathlib import Path

CPU_FOLDER = "sys/devices/system/cpu"

# push rbx; mov eax, 0x40000000; cpuid; mov eax, ebx; pop rbx; ret. It returns the start of the hypervisor's name.
_HYPERVISOR_NAME_CODE = bytes.fromhex("53 b800000040 0fa2 89d8 5b c3")


def read(path: Path) -> str:
    """The text of a file of /proc or /sys; empty where this kernel or user has none."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def cpu_info() -> dict[str, str]:
    """The first CPU's fields in /proc/cpuinfo."""
    first = read(Path("/proc/cpuinfo")).partition("\n\n")[0]
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in first.splitlines())}


def cpu_flags() -> set[str]:
    info = cpu_info()
    return set(info.get("flags", info.get("Features", "")).split())


def cores() -> int:
    """The logical CPUs that this process may run on."""
    return len(os.sched_getaffinity(0))


def memory_bytes(root: Path = Path("/")) -> int:
    """The RAM that this process and its children can use: the machine's, or a lower cgroup limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                limit = read(root / "sys/fs/cgroup" / level / "memory.max")
            elif "memory" in controllers.split(","):
                limit = read(root / "sys/fs/cgroup/memory" / level / "memory.limit_in_bytes")
            else:
                break
            if limit.isdigit():
                limits.append(int(limit))
    return min(limits)


def governors(root: Path = Path("/")) -> list[str]:
    """The frequency governors in use; none where the kernel does not control the frequency."""
    return sorted({read(path) for path in (root / CPU_FOLDER).glob("cpu[0-9]*/cpufreq/scaling_governor")} - {""})


def turbo(root: Path = Path("/")) -> str:
    """On, off, or unknown where the kernel does not control it."""
    if disabled := read(root / CPU_FOLDER / "intel_pstate/no_turbo"):
        return "off" if disabled == "1" else "on"
    return {"1": "on", "0": "off"}.get(read(root / CPU_FOLDER / "cpufreq/boost"), "unknown")


def is_emulated() -> bool:
    """Whether QEMU emulates this x86 CPU. Only CPUID tells that from virtualization, and Linux does not pass it on."""
    if platform.machine() != "x86_64" or "hypervisor" not in cpu_flags():
        return False
    try:
        page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    except OSError:  # A security policy forbids it.
        return False
    with page:
        page.write(_HYPERVISOR_NAME_CODE)
        name: int = ctypes.CFUNCTYPE(ctypes.c_uint32)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
    return name.to_bytes(4, "little") == b"TCGT"


def virtualization() -> str:
    """What is known of the hypervisor, or "none"."""
    if "hypervisor" not in cpu_flags():
        return read(Path("/sys/hypervisor/type")) or "none"
    if is_emulated():
        return "emulated by QEMU"
    vendor = read(Path("/sys/class/dmi/id/sys_vendor"))
    return f"virtual machine ({vendor})" if vendor else "virtual machine"


def describe() -> dict[str, str]:
    """What a reader needs in order to know the hardware behind a result."""
    info = cpu_info()
    return {
        "cpu": info.get("model name", "unknown"),
        "cpu_model": "/".join(info.get(field, "?") for field in ("cpu family", "model", "stepping")),
        "architecture": platform.machine(),
        "cores": str(cores()),
        "memory": f"{memory_bytes() / 2**30:.1f} GiB",
        "kernel": platform.release(),
        "microcode": info.get("microcode", "unknown"),
        "virtualization": virtualization(),
        "governor": ", ".join(governors()) or "unknown",
        "turbo": turbo(),
    }
