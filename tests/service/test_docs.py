"""The commands in the README and the tutorial, run as they are written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(page, language, url, folder):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    script = "\n".join(block for block in blocks if not block.startswith("make")).replace("http://127.0.0.1:8000", url)
    script = script.replace("localhost:8000", url)
    command = [sys.executable, "-c", script] if language == "python" else ["bash", "-euo", "pipefail", "-c", script]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert blocks and done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme_and_the_tutorial(local_stack):
    stack = local_stack.start()
    assert len(json.loads(run("README.md", "sh", stack.url, ROOT))["result"]["matrix"]) == 4
    assert run("docs/tutorial.md", "sh", stack.url, stack.folder).startswith(",healthy_1,")
    assert "CD38 up" in run("docs/tutorial.md", "python", stack.url, stack.folder)
