"""The examples of the manual, which hold their own checks."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(("page", "shown"), [("README.md", "65"), ("docs/python.md", "35")])
def test_examples_run_in_order(run_python, page, shown):
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert any(shown in line for line in run_python("".join(examples)))
