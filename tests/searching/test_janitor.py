import subprocess
import sys
from pathlib import Path

SCRIPT = """
import pathlib, subprocess, sys
from autoctr.searching import janitor

# Both programs hold a log open, and have /ray/ in their commands, as they would under /home/ray/.
scratch = pathlib.Path("scratch")
scratch.mkdir()
with open(scratch / "log", "w") as log, janitor.watching(scratch):
    agent = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)  # /ray/"], stdout=log)
print(agent.wait())
"""


def test_it_ends_what_ray_left_behind_and_spares_the_search():
    assert subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).strip() == "-9"
    assert not Path("scratch").exists()
