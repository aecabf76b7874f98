"""Short races, and proof that their audit sees what goes wrong."""

import subprocess
import sys

import pytest
import race
from catalogs import KINDS


@pytest.mark.parametrize("catalog", ["local", *KINDS])
def test_race(catalog):
    statements, format_version = (100, 3) if catalog == "local" else (30, 2)
    options = [f"--catalog={catalog}", f"--statements={statements}", f"--format-version={format_version}"]
    if catalog == "rest":
        # SeaweedFS 4.18 acknowledges simultaneous commits and keeps only one, also among PyIceberg writers.
        options.append("--processes=1")
    result = subprocess.run([sys.executable, race.__file__, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("outcome", "marks", "is_sound"),
    [
        ("acknowledged", (1, 1), True),
        ("acknowledged", (0, 0), False),
        ("acknowledged", (2, 2), False),
        ("killed", (0, 0), True),
        ("killed", (1, 1), True),
        ("killed", (1, 0), False),
        ("conflict", (1, 1), False),
    ],
)
def test_the_audit(outcome, marks, is_sound):
    counts = dict.fromkeys(race.COUNTERS, 0) | dict(zip([-1, -2], marks, strict=True))
    rows = [{"id": key, "total": count, "marks": " 7" * count} for key, count in counts.items()]
    faults, _ = race.audit([race.Statement(7, "increment", "auto", [-1, -2], None, outcome, '{"count": 2}')], rows)
    assert (faults == []) == is_sound
