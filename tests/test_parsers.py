import random

import pytest
from fuzz import TARGETS, saved

from pura import PuraError
from pura.media.tables import read_boxes


@pytest.mark.parametrize("target", TARGETS)
def test_a_parser_gives_the_plain_value_or_one_line(target, tmp_path):
    for seed in range(150):
        target(random.Random(seed), tmp_path)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_one_row_with_another_separator_does_not_make_the_commas_decimal(end, tmp_path):
    text = end.join(["595,104,72,13.75", "522,163.25,373,300", "740,3,88\t13"])
    assert read_boxes(saved(text, tmp_path)).tolist() == [
        [595, 104, 72, 13.75],
        [522, 163.25, 373, 300],
        [740, 3, 88, 13],
    ]


def test_a_damaged_first_row_with_a_negative_number_is_no_title(tmp_path):
    with pytest.raises(PuraError, match="line 1"):
        read_boxes(saved("none1.5;-88;737;222\n283;33.25;579;798", tmp_path))
