import subprocess
import sys

from tests import helpers


def test_a_worker_that_starts_late_joins_in_however_short_the_jobs_are():
    command = [sys.executable, "-m", "tests.searching.late_worker"]
    assert subprocess.check_output(command, cwd=helpers.ROOT, text=True, timeout=200).strip() == "2"
