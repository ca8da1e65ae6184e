import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.waiting import free_port, require
from tools import reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
BLOCK = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)
NEXT = "=== next block"


def test_the_generated_pages_are_current():
    stale = [name for name, text in reference.pages().items() if (reference.FOLDER / name).read_text("utf-8") != text]
    assert not stale, "run `make reference`"


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in _anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def _anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_commands_print_what_the_page_shows(page, tmp_path):
    require(shutil.which("curl"), "curl")
    port = str(free_port())
    blocks = BLOCK.findall((ROOT / page).read_text("utf-8").replace("8420", port))
    # `make test` is what runs this, and test_installing.py runs `make demo` and pip.
    blocks = [(commands, shown) for commands, shown in blocks if not re.search(r"^(make|pip) ", commands, re.MULTILINE)]
    assert any(shown for _, shown in blocks)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STOCKPOST_PORT": port,
        "STOCKPOST_URL": f"http://127.0.0.1:{port}",
    }
    script = f"echo '{NEXT}'\n".join(commands for commands, _ in blocks)
    output = tmp_path / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        assert shell.wait(200) == 0, output.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    for (_, shown), printed in zip(blocks, output.read_text().split(NEXT), strict=True):
        for line in shown.splitlines():
            assert re.search(".*".join(map(re.escape, line.split("…"))), printed), f"{line}\nis not in\n{printed}"
