"""Private mounts and networks, for tests that need a real disk or a real cluster."""

import os
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def namespaces(kinds, *set_up):
    """Yields the prefix that runs a command inside, and a process there. `set_up` runs its last arguments."""
    if os.geteuid() != 0:
        pytest.skip("needs root, to make a namespace")
    if subprocess.run(["unshare", *kinds, "true"]).returncode:
        pytest.skip("this system does not allow new namespaces")
    command = ["unshare", *kinds, *set_up, "sh", "-c", "echo up; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"up\n"
            yield ["nsenter", f"--target={holder.pid}", *kinds, "--wd=."], holder.pid
        finally:
            holder.stdin.close()
            holder.wait()
