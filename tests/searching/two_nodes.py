"""A Ray cluster of two network namespaces with no route out. test_cluster.py runs this inside the first."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.metadata import distribution
from itertools import takewhile
from pathlib import Path

import psutil

from tests import helpers

HEAD, NODE = "10.77.0.1", "10.77.0.2"
RAY = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--object-store-memory=200000000"]
ADDRESS = ["--address", f"{HEAD}:6379"]


def start(command):
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    said = []
    for line in process.stdout:
        if "Ray runtime started" in line:
            return process
        said.append(line)
    raise RuntimeError("".join(said))


def kill(process):
    for member in [*process.children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def main(home):
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray looks for a cloud's metadata address
    os.environ.update(HOME=str(home), RAY_TMPDIR=str(home), RAY_USAGE_STATS_ENABLED="0", PYTHONUNBUFFERED="1")
    os.environ.update(CUDA_VISIBLE_DEVICES="-1")  # the declared GPU is to be a false one, on any machine
    os.environ.update(RAY_health_check_initial_delay_ms="0", RAY_health_check_period_ms="300")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    other = psutil.Popen(["unshare", "--net", "--mount", "sh", "-c", "echo; exec sleep 600"], stdout=subprocess.PIPE)
    other.stdout.readline()
    there = ["nsenter", "--target", str(other.pid), "--net", "--mount"]
    for prefix, script in [
        ([], f"ip link add v0 type veth peer name v1 netns {other.pid}; ip a add {HEAD}/24 dev v0; ip link set v0 up"),
        (there, f"ip a add {NODE}/24 dev v1; ip link set v1 up; ip link set lo up; mount -t tmpfs none {Path.cwd()}"),
    ]:
        subprocess.run([*prefix, "sh", "-ec", script], check=True)
    start([*RAY, "--head", "--num-cpus=0", "--include-dashboard=false", f"--node-ip-address={HEAD}"])
    join = [*there, *RAY, *ADDRESS, f"--node-ip-address={NODE}"]
    search = ["search", "--dataset", "clicks.csv", "--space", "quick", *ADDRESS, "--study"]
    found = {"no node": helpers.run_afresh(*search, "study", status=2).stderr}

    node = start([*join, "--num-cpus=1", "--num-gpus=1"])
    command = [*helpers.AUTOCTR, *search, "study", "--trials", "5", "--json"]
    driver = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    found["false GPU"] = "".join(takewhile(lambda line: not line.startswith("trial 0 "), driver.stderr))
    kill(node)
    assert any("No node can host" in line for line in driver.stderr)
    start([*join, "--num-cpus=2"])
    out, err = driver.communicate(timeout=120)
    assert driver.returncode == 0, err
    found["rejoined"] = json.loads(out)

    hide_package = f'mount -t tmpfs none {distribution("autoctr")._path} && exec "$@"'
    start(["unshare", "--mount", "sh", "-c", hide_package, "sh", *RAY, *ADDRESS, f"--node-ip-address={HEAD}"])
    found["no package"] = helpers.run_afresh(*search, "study", "--trials", 10, status=2).stderr
    print(json.dumps(found))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        try:
            main(Path(folder))
        finally:
            for child in psutil.Process().children():
                kill(child)
