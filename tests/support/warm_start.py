"""Starts cpuaudit by forking an interpreter that has imported it already.

Importing takes most of a short run, and the tests make thousands. Each run still has its own process, arguments,
environment, folder and streams. tests/cli/test_cold_start.py covers the imports.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import warnings
from contextlib import suppress
from pathlib import Path

_MOST_REQUEST_BYTES = 2**20
_own = threading.local()  # a server runs one command at a time


def run(arguments, stdin, env, cwd, timeout):
    """Do what `subprocess.run` would do with `python -m cpuaudit`."""
    request = json.dumps([arguments, env, os.path.abspath(cwd or "."), timeout]).encode()
    server, (their_end, our_end) = _server(), os.pipe()
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        socket.send_fds(server, [request], [their_end, stdout.fileno(), stderr.fileno()])
        os.close(their_end)
        with suppress(BrokenPipeError), open(our_end, "wb") as pipe:
            pipe.write(stdin)
        status = int(server.recv(16))
        assert status != -signal.SIGALRM, f"{arguments} did not end within {timeout} s"
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())


def _server():
    if not hasattr(_own, "server"):
        _own.server, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-m", __name__, str(theirs.fileno())]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}  # Python sets up its streams by their kind
            _own.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], cwd=Path(__file__).parents[2], **pipes)
    return _own.server


def _import_everything():
    import cpuaudit

    own = [each.name for each in pkgutil.walk_packages(cpuaudit.__path__, "cpuaudit.") if "__main__" not in each.name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in (*own, "kubernetes.client.api.core_v1_api", "kubernetes.client.api.apps_v1_api", "requests"):
            importlib.import_module(name)
    gc.freeze()


def _wait_to_be_forked(connection):
    """Fork for each request. This returns only in a child, with its request and its streams."""
    while True:
        request, streams, _, _ = socket.recv_fds(connection, _MOST_REQUEST_BYTES, 3)
        if not request:
            sys.exit()
        child = os.fork()
        if not child:
            connection.close()
            return json.loads(request), streams
        for stream in streams:
            os.close(stream)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _become_the_command(request, streams):
    sys.argv[1:], env, cwd, timeout = request
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    signal.alarm(timeout)
    try:
        runpy.run_module("cpuaudit", run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        # End as Python does, but for freeing every module, which takes longer than most runs.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(stop.code or 0)


if __name__ == "__main__":
    _import_everything()
    _become_the_command(*_wait_to_be_forked(socket.socket(fileno=int(sys.argv[1]))))
