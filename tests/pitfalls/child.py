"""Scripts run in a process of their own, where a crash, a hang or a limit harms no other test."""

import subprocess
import sys
from pathlib import Path

import bayesgp as bg


def command(script):
    prelude = f"import sys; sys.path.insert(0, {str(Path(bg.__file__).parents[1])!r})\n"
    return [sys.executable, "-B", "-c", prelude + script]


def run(script, folder):
    """Return all that a script prints, once it has succeeded."""
    child = subprocess.run(command(script), cwd=folder, capture_output=True, text=True, timeout=120)
    assert child.returncode == 0, child.stderr
    return child.stdout + child.stderr
