"""Finds and ends the resident gates that a test has started."""

import os
import signal
import socket
import struct
import time
from contextlib import chdir, suppress
from pathlib import Path

import pytest

on_linux = pytest.mark.skipif(not hasattr(socket, "SO_PEERCRED"), reason="it finds peers' ids")


def sockets(home):
    return sorted(Path(home).glob(f"**/sealguard/resident/gate-{'?' * 10}"))


def process_ids(home):
    found = []
    for each in sockets(home):
        with chdir(each.parent), socket.socket(socket.AF_UNIX) as peer, suppress(OSError):
            peer.connect(each.name)
            found += struct.unpack("3i", peer.getsockopt(1, socket.SO_PEERCRED, 12))[:1]
    return found


def end_all(home):
    for each in process_ids(home) if hasattr(socket, "SO_PEERCRED") else ():
        os.kill(each, signal.SIGKILL)
    for each in sockets(home):
        each.unlink(missing_ok=True)


def has_ended(id, seconds=15):
    for _ in range(seconds * 20):
        try:
            if Path(f"/proc/{id}/stat").read_text().rpartition(") ")[2].startswith("Z"):
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False
