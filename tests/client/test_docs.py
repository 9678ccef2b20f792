import re

import pytest

from support.clients import run_application
from support.programs import ROOT


@pytest.mark.parametrize("page", ["client.md", "tracked-things.md"])
def test_the_pages_code_runs_as_written(page, sqlite, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert len(blocks) >= 5
    source = "\n".join([f"os.chdir({str(tmp_path)!r})", *blocks])
    assert run_application(source, SPYSTATS_URL=sqlite.url) == ("", "")
