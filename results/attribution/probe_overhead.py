"""What the probes of an ordinary trial cost: pgbench -S with and without them, in pairs of random order.

python results/attribution/probe_overhead.py [BLOCKS [SECONDS]]
"""

import contextlib
import math
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

from pagecrypt.analysis.intervals import one_sample
from pagecrypt.logs import pgbench
from pagecrypt.postgres import cluster
from pagecrypt.postgres.installation import default_installation
from pagecrypt.postgres.server import Server
from pagecrypt.postgres.setup import ServerSetup
from pagecrypt.probes import Readings, Window, watching


def run_load(server: Server, seconds: int, readings: Readings | None) -> float:
    cores = len(os.sched_getaffinity(0))
    window = readings and Window(server, server.setup.folder, counting=False, flame=False, readings=readings)
    with watching(window) if window else contextlib.nullcontext():
        load = ["--no-vacuum", "--select-only", f"--client={min(4 * cores, 80)}", f"--jobs={cores}"]
        return pgbench.parse(server.run("pgbench", *load, f"--time={seconds}").stdout).tps


def main(blocks: int = 20, seconds: int = 3) -> None:
    order = random.Random(1)
    log_ratios, cpu_shares = [], []
    with tempfile.TemporaryDirectory(prefix="pagecrypt-", dir="/var/tmp") as folder:
        setup = ServerSetup(default_installation(), Path(folder))
        setup.account.own(setup.folder)
        cluster.initdb(setup, setup.folder / "data")
        with cluster.started(setup, setup.folder / "data", discard=True) as server:
            server.run("pgbench", "--initialize", "--scale=4")
            server.execute("CHECKPOINT")
            run_load(server, seconds, None)
            for _ in range(blocks):
                readings = Readings()
                arms = order.sample([("probed", readings), ("alone", None)], 2)
                tps = {name: run_load(server, seconds, each) for name, each in arms}
                log_ratios.append(math.log(tps["probed"] / tps["alone"]))
                counters = readings.counters
                server_seconds = counters["server_user_seconds"] + counters["server_system_seconds"]
                cpu_shares.append(counters["probe_cpu_seconds"] / server_seconds)
    ratio = one_sample(log_ratios)
    interval = " (95% interval {:.4f} to {:.4f})".format(*ratio.interval) if ratio.interval else ""
    print(f"throughput with probes over without: {ratio.value:.4f}{interval}, {blocks} blocks of {seconds} s")
    print(f"CPU time of the probes' threads over the server's: {statistics.fmean(cpu_shares):.2%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
