import random

import pytest
from fuzz import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_a_parser_gives_the_plain_value_or_one_line(target, tmp_path):
    for seed in range(150):
        target(random.Random(seed), tmp_path)
