"""An imaging notebook that filters a picture in dask workers, and prints which devices did it.

Its arguments are the things that the user does first.
"""

import sys

import numpy as np
import pyclesperanto_prototype as cle
from distributed import Client, LocalCluster

import gpupin

LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def blur():
    image = np.zeros((8, 8), np.float32)
    image[4, 4] = 9
    assert np.allclose(cle.pull(cle.mean_box(image, radius_x=1, radius_y=1))[3:6, 3:6], 1)
    return cle.get_device().name


def main(steps):
    if "cle.select_device" in steps:
        assert "GTX" in cle.select_device("GTX").name
    if "select" in steps:
        gpupin.select("GTX")
    if "children_only" in steps:
        gpupin.select("GTX", children_only=True)
    if "GPUCluster" in steps:
        cluster = gpupin.dask.GPUCluster(**LOCAL)
    else:
        cluster = LocalCluster(n_workers=2, **LOCAL)
    with cluster, Client(cluster) as client:
        print(*set(client.run(blur).values()))


if __name__ == "__main__":
    main(sys.argv[1:])
