"""The extras can be installed beside the packages that their users have."""

import tomllib

import pytest
from packaging.requirements import Requirement

from tests.support import ROOT


# transformers 5 needs tokenizers 0.22 at first, and later 0.23.
@pytest.mark.parametrize("version", ["0.22.2", "0.23.1", "1.0.1"])
def test_the_examples_take_the_tokenizers_of_transformers_5_and_later_ones(version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = map(Requirement, project["optional-dependencies"]["examples"])
    assert [version in each.specifier for each in wanted if each.name == "tokenizers"] == [True]
