"""What `make` shows of an install."""

import shutil
import subprocess

import pytest

from support.programs import ROOT, program


@pytest.mark.parametrize("fails", [False, True])
def test_pips_notices_show_only_if_it_fails(tmp_path, fails):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/pip").touch()
    pip = f"sh -c 'echo a notice >&2; exit {fails:d}' pip"
    done = subprocess.run([program("make", "make"), "dev", f"PIP={pip}"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode != 0, "a notice" in done.stdout + done.stderr) == (fails, fails)
