"""Each expected failure of scikit-learn's tests names a private name or a row of the differences table."""

import re
import tomllib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROWS = (HERE.parents[1] / "docs" / "differences.md").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("file", sorted(HERE.glob("known/*.toml")), ids=lambda file: file.stem)
def test_each_reason_is_traced(file):
    for reason in {reason for table in tomllib.loads(file.read_text()).values() for reason in table.values()}:
        kind, _, detail = reason.partition(": ")
        assert kind in ("private", "difference"), reason
        if kind == "difference":
            names = [detail.partition(", ")[0], *re.findall("`[^`]+`", detail)]
            assert any(all(name in row for name in names) for row in ROWS), reason
