"""Runs a command inside a new network namespace, and prints what it did with the network.

The namespace has loopback alone, so a connection to anywhere else fails, and the kernel counts it.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import psutil

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def unroutable_packets():
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == []
with socket.socket() as control:
    fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sh14x", b"lo", IFF_UP))

command = subprocess.Popen(sys.argv[1:], stdout=sys.stderr)
listening = set()
while command.poll() is None:
    listening |= {c.laddr.ip for c in psutil.net_connections("tcp") if c.status == psutil.CONN_LISTEN}
    time.sleep(0.5)
print(json.dumps({"status": command.returncode, "listening": sorted(listening), "unroutable": unroutable_packets()}))
