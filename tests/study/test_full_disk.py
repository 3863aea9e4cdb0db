import subprocess
import sys

from tests import helpers

SCRIPT = """
import contextlib, os, subprocess, sys, time, autoctr
def search(trials):
    flags = ["--dataset", "clicks.csv", "--study", "disk/study", "--space=quick", "--workers=1", f"--trials={trials}"]
    return subprocess.Popen([sys.executable, "-m", "autoctr", "search", *flags], stderr=subprocess.PIPE, text=True)

driver = search(200)
assert any(line.startswith("trial 3 ") for line in driver.stderr)
study = autoctr.open_study("disk/study")
scores, finished = study.export("disk/model").predict("clicks.csv"), study.trials.dropna(subset="finished_at")
while driver.poll() is None:
    with contextlib.suppress(OSError), open("disk/filler", "ab", buffering=0) as filler:
        filler.write(bytes(1 << 24))
    time.sleep(0.02)
last = driver.stderr.read()
assert driver.returncode == 2 and ("space" in last or "full" in last) and "Traceback" not in last, last
with contextlib.suppress(OSError), open("disk/filler", "ab", buffering=0) as filler:
    while filler.write(bytes(4096)):
        pass
assert subprocess.call([sys.executable, "-m", "autoctr", "export", "disk/study", "-o", "disk/model", "--ensemble"]) == 2
os.remove("disk/filler")
assert sorted(os.listdir("disk")) == ["model", "study"]
assert (autoctr.load("disk/model").predict("clicks.csv") == scores).all()
total = len(study.trials) + 1
assert search(total).wait() == 0
assert len(study.trials.dropna(subset="finished_at")) == total
assert study.trials.loc[finished.index, "valid_auc"].equals(finished["valid_auc"])
"""


@helpers.needs_namespaces
def test_a_full_disk_leaves_the_study_and_an_earlier_export_whole():
    helpers.clicks(3000).to_csv("clicks.csv", index=False)
    small_disk = ["sh", "-c", 'mkdir disk && mount -t tmpfs -o size=40m none disk && exec "$@"', "sh"]
    command = [*helpers.LOOPBACK_ONLY, *small_disk, sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
