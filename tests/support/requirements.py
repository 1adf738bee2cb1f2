"""What a test needs from outside. Its absence skips the test for a newcomer, and fails it in CI."""

import os
import shutil
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


def skip_or_fail(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide it: {reason}")
    pytest.skip(reason)


def require_shared_data(relative):
    path = REPOSITORY.parent / "shared" / "data" / relative
    if not path.exists():
        skip_or_fail("needs the public data in ../shared/data")
    return path


def require_program(name, package, system=False):
    """With `system`, not the script of that name that a Python package installs."""
    search = (
        os.defpath if system else os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
    )
    return shutil.which(name, path=search) or skip_or_fail(f"needs {name}, from the package {package}")
