"""Reboots this machine for each profile, through one-shot boot entries, and leaves it as it was."""

import textwrap
from pathlib import Path

from pagecrypt.drivers.local import cycle
from pagecrypt.drivers.local.ledger import LEDGER_FILE, load_ledger
from pagecrypt.drivers.local.system import System
from pagecrypt.drivers.local.unit import resume_unit
from pagecrypt.errors import InputError
from pagecrypt.host.tuning import pending_changes
from pagecrypt.plan import all_boots
from pagecrypt.store.records import Options
from pagecrypt.store.run import Run
from pagecrypt.study.model import Study

THIS_MACHINE = System(Path("/"))


def boot_seconds(options: Options) -> float:
    """A server's firmware takes minutes."""
    return 180.0


def check(study: Study, options: Options) -> None:
    system = THIS_MACHINE
    if not system.is_administrator():
        raise InputError("only root can read and change the boot configuration", hint="use sudo")
    if ledger := load_ledger(system):
        if options.invoked:
            return  # A `resume`, perhaps of that very run, which `drive` can tell.
        raise cycle.under_way(ledger)
    if cycle.in_profile_boot(system):
        raise InputError("this boot still has a profile's kernel arguments", hint="run `pagecrypt restore` first")
    loader = cycle.find_loader(system)
    if not system.path("/run/systemd/system").is_dir():
        raise InputError(
            "this machine does not run systemd, so nothing would resume the run", hint="use --target guest"
        )
    loader.check()
    loader.usual_entry()
    for profile in study.profiles:
        for image in filter(None, (profile.kernel, profile.initrd)):
            if not image.is_file():
                raise InputError(f"{image}, of profile {profile.name}, is not a file", hint="correct the profile")
    if not options.allow_other_servers and (servers := system.postgres_processes()):
        raise InputError(
            "another PostgreSQL is serving on this machine, and every reboot would interrupt it",
            detail=f"its first process is {servers[0]}",
            hint="stop and disable it, or add --allow-other-servers",
        )


def preview(study: Study, options: Options) -> str:
    """The very changes that a run would make."""
    system = THIS_MACHINE
    check(study, options)
    loader = cycle.find_loader(system)
    usual_entry = loader.usual_entry()
    sections = {
        "For the whole run:": f"create {LEDGER_FILE}, the record of these changes\n{resume_unit().describe()}",
    }
    for profile in study.profiles or (None,):
        entry = cycle.entry_for(loader, usual_entry, profile, f"{cycle.MARKER_PREFIX}RANDOM")
        title = f"Before each boot of profile {profile.name}:" if profile else "Before each boot:"
        sections[title] = f"{entry.describe()}\nrun systemctl reboot"
    if options.tune:
        tuning = pending_changes(root=system.root)
        sections["During each boot's trials:"] = "\n".join(
            f"set {name} from {present} to {wanted}" for name, (present, wanted) in tuning.items()
        )
    reboots = len(all_boots(study, study.blocks)) + 1
    return "\n\n".join(
        [
            f"With --allow-reboot, this machine would reboot {reboots} times through {loader.name}.",
            *(f"{title}\n{textwrap.indent(text, '  ')}" for title, text in sections.items() if text),
            "All of it is removed again, the default entry is never changed, and the last reboot is into that entry.",
        ]
    )


def drive(run: Run) -> None:
    """Returns as the machine starts to reboot. The unit does the rest."""
    cycle.begin(run, THIS_MACHINE)
