"""Finding the programs that tests run, and installing those that are missing."""

import fcntl
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ.get("SPYSTATS_TOOLS") or ROOT / ".tools")


def program(name, *debian_packages):
    """The program's path."""
    if not _find(name):
        with installing():
            if not _find(name):
                subprocess.run([ROOT / "scripts/install-packages", *debian_packages], check=True)
    assert _find(name), f"{name} is still missing after installing {debian_packages}"
    return _find(name)


def conda_program(name, package):
    """A program from conda-forge, installed in a folder of its own."""
    prefix = TOOLS / package.replace("=", "-")
    with installing():
        if not (prefix / "bin" / name).exists():
            assert shutil.which("micromamba"), f"installing {package} needs micromamba on the PATH"
            print(f"Installing {package} from conda-forge into {prefix}")
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package], check=True)
    return str(prefix / "bin" / name)


@contextmanager
def installing():
    """Parallel test workers take turns."""
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _find(name):
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/libexec"]))
