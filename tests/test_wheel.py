import json
import os
import subprocess
import sys
from pathlib import Path

from tests import helpers


def test_a_wheel_searches_outside_the_checkout():
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-index", "--no-build-isolation", helpers.ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--no-index", "--target", "site", *Path().glob("*.whl")], check=True)
    environment = os.environ | {"PYTHONPATH": str(site := Path("site").resolve())}
    code = "from autoctr.files import bundled; print(bundled('search_spaces'))"
    assert str(site) in subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    helpers.clicks().to_csv("clicks.csv", index=False)
    done = helpers.run_afresh(
        "search", "--dataset", "clicks.csv", "--space", "dcn", "--trials", 1, "--json", env=environment
    )
    assert json.loads(done.stdout)["trials"]["complete"] == 1
    assert Path("studies/clicks/report.html").exists()
