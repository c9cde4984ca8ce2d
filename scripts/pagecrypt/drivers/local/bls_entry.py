"""Entry files of the Boot Loader Specification, which RHEL's GRUB and systemd-boot both read."""

import posixpath

from pagecrypt.drivers.local.loader import ENTRY_TITLE, INITRD_COPY, KERNEL_COPY, Boot

# Where no default is named, the loaders take the highest name. Hardly any sorts below this one.
ENTRY_ID = "a-pagecrypt"
# Left out, because they would lift the entry in the menu or give it the usual entry's identity.
_IDENTITY_KEYS = ("title", "version", "sort-key", "machine-id", "id")


def values_of(entry: str, key: str) -> list[str]:
    return [value for name, value in _fields(entry) if name == key]


def derive_entry(usual_entry: str, boot: Boot) -> str:
    """The usual entry with `boot` applied. A kernel of the profile's own is expected beside the usual one."""
    folder = posixpath.dirname(values_of(usual_entry, "linux")[0])
    replaced = {"options": boot.added_to(" ".join(values_of(usual_entry, "options")).split(" "))}
    if boot.kernel:
        replaced |= {"linux": posixpath.join(folder, KERNEL_COPY), "initrd": ""}
    if boot.initrd:
        replaced["initrd"] = posixpath.join(folder, INITRD_COPY)
    kept = [(key, value) for key, value in _fields(usual_entry) if key not in (*_IDENTITY_KEYS, *replaced)]
    return "".join(f"{key} {value}\n" for key, value in [("title", ENTRY_TITLE), *kept, *replaced.items()] if value)


def _fields(entry: str) -> list[tuple[str, str]]:
    words = (line.strip().split(None, 1) for line in entry.splitlines())
    return [(pair[0], pair[1]) for pair in words if len(pair) == 2 and not pair[0].startswith("#")]
