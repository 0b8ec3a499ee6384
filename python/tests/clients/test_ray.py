"""Real Ray, which counts GPUs through NVML and gives each actor a mask of its own."""

import os
import tempfile

import psutil
import pytest

from simulated import cards

OFFLINE = {
    # Despite its name, this makes Ray take loopback on Linux too, and look up no address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
}


class Actor:
    def work(self):
        import moderngl

        import standins

        standins.runtime_malloc(16)
        moderngl.create_context(standalone=True, backend="egl")
        return os.getpid()


def two_actors(monkeypatch):
    """Return Ray's count of GPUs, and each actor's cards in CUDA and in EGL."""
    import ray

    # Even with include_dashboard=False, that process starts and asks for cloud metadata.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *args, **kwargs: None)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Socket paths must be short.
        ray.init(
            address="local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=100 << 20,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        try:
            actors = [ray.remote(num_gpus=1)(Actor).remote() for _ in range(2)]
            pids = ray.get([actor.work.remote() for actor in actors], timeout=180)
            count = ray.cluster_resources()["GPU"]
            assert listening_on() <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        finally:
            ray.shutdown()
    return count, sorted((cards("cuda", pid=pid), cards("egl", pid=pid)) for pid in pids)


def listening_on():
    family = {os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True))}
    sockets = psutil.net_connections("tcp")
    return {s.laddr.ip for s in sockets if s.pid in family and s.status == psutil.CONN_LISTEN}


@pytest.mark.machine(
    "server", CUDA_VISIBLE_DEVICES="2,3", CUDA_DEVICE_ORDER="PCI_BUS_ID", **OFFLINE
)
def test_under_a_mask_both_actors_render_on_one_card(monkeypatch):
    assert two_actors(monkeypatch) == (2, [([2], [3]), ([3], [3])])


@pytest.mark.machine("server", "gpupin", "run", "--gpu", "2,3", "--", **OFFLINE)
def test_under_a_pin_each_actor_computes_and_renders_on_its_own_card(monkeypatch):
    assert two_actors(monkeypatch) == (2, [([2], [2]), ([3], [3])])
