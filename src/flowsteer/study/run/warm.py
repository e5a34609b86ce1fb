"""Spares local jobs the seconds that importing torch takes, by forking them from one process that has done it.

It schedules nothing: Snakemake still starts each job, which hands over its command and output, and waits.
A job with no such process to turn to, as on a cluster, runs by itself. This file imports only the standard library.
"""

import atexit
import importlib
import json
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path

ADDRESS = "FLOWSTEER_WARM"
# Other people's code only: flowsteer's own is imported by each job, which checks it against the plan.
LIBRARIES = (
    "torch",
    "torch.optim.adamw",
    "safetensors.numpy",
    "filelock",
    "scipy.optimize",
    "scipy.special",
    "matplotlib.figure",
    "numba",
    "pydantic",
    "jinja2",
    "yaml",
)
THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def start() -> None:
    """Start the process to fork from. It ends when this one does, since its input then closes."""
    folder = tempfile.mkdtemp(prefix="flowsteer-", dir="/tmp")
    os.environ[ADDRESS] = f"{folder}/socket"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.environ[ADDRESS])
        listener.listen(256)
        server = subprocess.Popen(
            [sys.executable, "-P", __file__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | dict.fromkeys(THREAD_SETTINGS, "1"),
        )
    atexit.register(server.communicate)


def delegate() -> int | None:
    """Run this script again in a fork, and return its exit status, or None where it has to run by itself."""
    # Thread pools are sized on import, so a fork has one thread.
    if ADDRESS not in os.environ or os.environ.get("OMP_NUM_THREADS") != "1":
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(os.environ[ADDRESS]):
            return None
        socket.send_fds(connection, [b"\n"], [1, 2])
        connection.sendall(json.dumps([sys.argv, str(Path.cwd()), dict(os.environ)]).encode() + b"\n")
        status = connection.recv(1)
    if not status:
        print("The job was killed, perhaps for want of memory.", file=sys.stderr)
    return status[0] if status else 1


def _serve(listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for library in LIBRARIES:
        importlib.import_module(library)
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if os.fork() == 0:
                listener.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _work(connection)
    shutil.rmtree(Path(os.environ[ADDRESS]).parent)


def _work(connection: socket.socket) -> None:
    status = 1
    try:
        for target, given in enumerate(socket.recv_fds(connection, 1, 2)[1], 1):
            os.dup2(given, target)
        sys.argv[:], directory, environment = json.loads(connection.makefile().readline())
        os.chdir(directory)
        os.environ.update(environment)
        del os.environ[ADDRESS]
        # If Snakemake stops the job that is waiting, the work stops with it.
        threading.Thread(target=lambda: (connection.recv(1), os._exit(1)), daemon=True).start()
        runpy.run_path(sys.argv[0], run_name="__main__")
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            connection.sendall(bytes([status]))
        finally:
            os._exit(status)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
