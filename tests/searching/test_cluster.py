import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import autoctr
from tests import helpers

WHOLE_JOB = """
import autoctr, urllib.request
study = autoctr.search("clicks.csv", trials=1)
assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(study.dashboard()).status == 200
study.report()
study.export("model").predict("clicks.csv")
"""


@helpers.needs_namespaces
@helpers.needs("strace")
def test_the_defaults_listen_on_loopback_and_contact_nobody():
    helpers.clicks().to_csv("clicks.csv", index=False)
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", "calls", "-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    home = Path("home").resolve()
    home.mkdir()
    command = [*helpers.LOOPBACK_ONLY, *trace, sys.executable, "-c", WHOLE_JOB]
    subprocess.run(command, check=True, timeout=200, env=os.environ | {"HOME": str(home)})
    calls = re.findall(
        r'(\w+)\(.*sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', Path("calls").read_text()
    )
    assert {"bind", "connect"} <= {call for call, *_ in calls}
    assert {address for *_, address in calls} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "53" not in {port for _, port, _ in calls}
    assert not list(home.iterdir())


@helpers.needs_namespaces
@helpers.needs("nsenter")
def test_two_nodes_with_no_shared_disk():
    helpers.clicks(2000).to_csv("clicks.csv", index=False)
    command = [*helpers.LOOPBACK_ONLY, sys.executable, "-m", "tests.searching.two_nodes"]
    environment = os.environ | {"PYTHONPATH": str(helpers.ROOT)}
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=480, env=environment).stdout)
    assert "No node of the cluster has the 1 CPU" in found["no node"]
    assert found["rejoined"]["trials"]["complete"] + found["rejoined"]["trials"]["pruned"] == 5
    assert autoctr.open_study("study").export("model").config.scores["test"].auc == found["rejoined"]["test_auc"] > 0.6
    assert "Ray counts a GPU, but" in found["false GPU"]
    assert "1 trial at a time on the CPU" in found["false GPU"]
    assert "has no autoctr" in found["no package"]


def test_an_address_where_nothing_answers_is_named():
    helpers.clicks().to_csv("clicks.csv", index=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = helpers.run("search", "--dataset", "clicks.csv", "--address", address, status=2)
    assert f"No Ray cluster answers at {address}" in done.stderr
