"""Two workers, of which one kills itself halfway: `python -m tests.dask_workers DIR [DEVICE...]`.

Prints the workers' chips.
"""

import os
import signal
import sys

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, get_worker, wait

import rocarray as xp

SQUARE = xp.ElementwiseKernel("T x", "T y", "y = x * x")


def chip():
    return f"{xp.Device().kind}:{xp.Device().arch}"


def square_or_die(chunk, victim):
    if os.getpid() == victim and len(get_worker().data) > 2:
        os.kill(victim, signal.SIGKILL)
    return SQUARE(chunk)


def main(folder, *devices):
    dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"})  # for busy machines
    host = np.random.default_rng(0).integers(-9, 9, (400, 400)).astype(np.float64)
    with (
        xp.local_cluster(devices or None, local_directory=folder) as cluster,
        Client(cluster) as client,
    ):
        client.wait_for_workers(2, timeout=200)
        chips, pids = sorted(client.run(chip).values()), client.run(os.getpid)
        for process in (psutil.Process(), *map(psutil.Process, pids.values())):
            listening = {each.laddr.ip for each in process.net_connections() if not each.raddr}
            assert listening == {"127.0.0.1"}, listening

        x = da.from_array(host, chunks=100).to_backend("rocarray").persist()
        wait(x)
        assert set(client.nbytes(summary=False).values()) == {80_000}
        held = client.has_what()
        victim = pids[max(held, key=lambda worker: len(held[worker]))]
        squares = x.map_blocks(square_or_die, victim, meta=x._meta)
        result = (squares - squares.T + x).sum(0).compute()

        assert isinstance(result, xp.ROCArray)
        np.testing.assert_array_equal(result.get(), (host**2 - host.T**2 + host).sum(0))
        client.wait_for_workers(2, timeout=200)
        assert victim not in client.run(os.getpid).values()
        assert sorted(client.run(chip).values()) == chips
    print(*chips)


if __name__ == "__main__":
    main(*sys.argv[1:])
