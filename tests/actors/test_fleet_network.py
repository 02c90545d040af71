"""An embedded Ray, with no settings to restrain it, keeps to loopback."""

import ipaddress
import os
import re
import shutil
import socket
import subprocess
import time

import pytest
from support.machine import calling, private_machine
from support.streams import column

import ingest

pytestmark = pytest.mark.slow

OWN_ADDRESS, OWN_PORT = "192.0.2.1", 4567
"""The private machine has this address too, as a real one has one beside loopback."""


def stream_on_embedded_ray(shards):
    import ray  # It has read its settings before ingest can change them.

    path = os.environ["PYTHONPATH"]
    with ingest.stream(shards, engine="ray", workers=2) as stream:
        assert sorted(column(stream.shuffle())) == list(range(6000))
        print(subprocess.run(["ss", "-Hltun"], capture_output=True, text=True, check=True).stdout)
        time.sleep(12)  # Ray's reporters have their first rounds.
    assert (os.environ["PYTHONPATH"], os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")) == (path, None)

    ray.shutdown()
    assert ray._private.ray_constants.ENABLE_RAY_CLUSTER, "the caller may still join a cluster on other hosts"
    # It shows that the trace would see another address.
    with socket.create_server((OWN_ADDRESS, OWN_PORT)):
        socket.create_connection((OWN_ADDRESS, OWN_PORT)).close()


def is_loopback(text):
    address = ipaddress.ip_address(text.strip("[]"))
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_it_tries_and_listens_on_no_other_address(shards):
    if not shutil.which("strace"):
        pytest.fail("this test needs strace")
    with private_machine(quiets_ray=False) as machine:
        machine.run(f"ip address add {OWN_ADDRESS}/32 dev lo")
        trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg", "-o", "trace"]
        listening = machine.run([*trace, *calling(stream_on_embedded_ray, shards)]).stdout
        pattern = r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
        tried = set(re.findall(pattern, (machine.home / "trace").read_text()))
    assert len(tried) > 4
    assert {each for each in tried if not is_loopback(each[1]) or each[0] == "53"} == {(str(OWN_PORT), OWN_ADDRESS)}
    listeners = [line.split()[4].rpartition(":")[0] for line in listening.splitlines() if line]
    assert len(listeners) > 4
    assert [each for each in listeners if each == "*" or not is_loopback(each)] == []
