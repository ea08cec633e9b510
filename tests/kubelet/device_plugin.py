"""A device plugin for the guest's kubelet. It runs here, and ssh forwards its socket and kubelet's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from tests.kubelet.guest import NODE
from tests.support.hosts import SECRET
from tests.support.tools import eventually, free_port, listens, need, serving

FOLDER = "/var/lib/kubelet/device-plugins"


def _field(number, value):
    """One field of a protobuf message: a small number, or up to 127 bytes."""
    if isinstance(value, int):
        return bytes([number << 3, value])
    data = value if isinstance(value, bytes) else value.encode()
    return bytes([number << 3 | 2, len(data)]) + data


def _device(name, numa_node):
    topology = b"" if numa_node is None else _field(3, _field(1, _field(1, numa_node)))
    return _field(1, _field(1, name) + _field(2, "Healthy") + topology)


def _handlers(numa_nodes, stopped):
    def list_and_watch(request, context):
        yield b"".join(_device(*each) for each in numa_nodes.items())
        stopped.wait()

    environment = _field(1, _field(1, _field(1, "TOKEN") + _field(2, SECRET)))
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: environment),
    }
    return [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)]


@contextmanager
def offering(guest, cluster, resource, numa_nodes):
    """Offers some devices, each by its ID and its NUMA node or None."""
    stopped, kubelet_port, socket = threading.Event(), free_port(), f"{resource.rpartition('/')[2]}.sock"
    server = grpc.server(ThreadPoolExecutor(4), _handlers(numa_nodes, stopped))
    own_port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    forwards = ("-R", f"{FOLDER}/{socket}:127.0.0.1:{own_port}", "-L", f"{kubelet_port}:{FOLDER}/kubelet.sock")
    tunnel = [need("ssh"), "-F", guest.config, "-NS", "none", *forwards, "guest-root"]
    try:
        with serving(tunnel, guest.config.with_name("device-plugin.log")):
            eventually(lambda: guest.run(f"ls {FOLDER}/{socket}") and listens(kubelet_port), 120)
            with grpc.insecure_channel(f"127.0.0.1:{kubelet_port}", [("grpc.enable_http_proxy", 0)]) as channel:
                register = channel.unary_unary("/v1beta1.Registration/Register")
                register(_field(1, "v1beta1") + _field(2, socket) + _field(3, resource), timeout=60)
            offered = str(len(numa_nodes))
            node = f"/api/v1/nodes/{NODE}"
            eventually(lambda: cluster.call("GET", node)["status"]["allocatable"].get(resource) == offered, 120)
            yield
    finally:
        stopped.set()
        server.stop(0)
        guest.run(f"rm -f {FOLDER}/{socket}")
