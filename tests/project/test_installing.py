"""Installed outside the checkout, from a wheel and from a git URL alike, `stockpost demo` runs."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import eventually, require

ROOT = Path(__file__).parents[2]


def wheel(folder):
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT]
    subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    require(shutil.which("git") and (ROOT / ".git").exists(), "git, or a git checkout,")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo_runs_and_its_request_posts(source, tmp_path):
    home = tmp_path / "venv"
    venv.create(home)
    # The dependencies are borrowed, so that no network is needed. Their folder's .pth files are not read.
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = [home / "bin/python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([*install, source(tmp_path)], check=True, capture_output=True, cwd=tmp_path)
    where = [home / "bin/python", "-c", "import stockpost; print(stockpost.__file__)"]
    assert subprocess.check_output(where, text=True, cwd=tmp_path).startswith(str(packages))

    try_the_demo([home / "bin/stockpost", "demo", "--port", "0"], tmp_path)


def test_make_demo_runs_and_its_request_posts(tmp_path):
    require(shutil.which("make") and (ROOT / ".venv/installed").exists(), "make, or the environment that it builds,")
    try_the_demo(["make", "-C", ROOT, "demo", "PORT=0"], tmp_path)


def try_the_demo(command, folder):
    require(shutil.which("curl"), "curl")
    output = folder / "output"
    with output.open("w") as file:
        demo = subprocess.Popen(command, cwd=folder, stdout=file, stderr=file, start_new_session=True)
    try:
        eventually(lambda: "curl" in output.read_text() or demo.poll() is not None, 90)
        request = re.search(r"^ *(curl(?:.*\\\n)*.*)", output.read_text(), re.MULTILINE)
        assert request, output.read_text()
        assert '"status":"completed"' in subprocess.check_output(request[1], shell=True, text=True)
        url = re.search(r"http://127\.0\.0\.1:\d+", request[1])[0]
        page = httpx.get(url, follow_redirects=True, trust_env=False)
        assert 'type="password"' in page.text
        style = re.search(r'href="([^"]+\.css[^"]*)"', page.text)[1]
        assert httpx.get(url + style, trust_env=False).status_code == 200
    finally:
        os.killpg(demo.pid, signal.SIGTERM)
        demo.wait(40)
