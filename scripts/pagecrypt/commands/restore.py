"""`pagecrypt restore`: takes back whatever a run has changed on this machine."""


def restore() -> None:
    """End a --target local run, and remove its boot entry, its unit and any tuning.

    If the machine is in a profile's boot, it reboots into its usual one. Every finished sample is kept.

    Example: sudo pagecrypt restore
    """
    from pagecrypt.drivers import local
    from pagecrypt.drivers.local import cycle
    from pagecrypt.drivers.local.ledger import load_ledger
    from pagecrypt.drivers.local.unit import UNIT_NAME

    if load_ledger(local.THIS_MACHINE):
        # It fails if the unit was never loaded, and then there is nothing to stop.
        local.THIS_MACHINE.run("systemctl", "stop", UNIT_NAME, check=False)
    print("\n".join(cycle.restore(local.THIS_MACHINE)) or "nothing to restore")


COMMANDS = {"restore": restore}
