"""Side-by-side measurements. They start servers with the tests' helpers."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
# An installed package has its bytecode, so no start should be timed with the compiler.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
