"""A pretend accelerator cannot be unregistered, so its tests run apart from the others."""

import subprocess
import sys
from pathlib import Path


def test_on_a_pretend_accelerator():
    tests = Path(__file__).with_name("on_pretend_device.py")
    command = sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests
    done = subprocess.run(command, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr
