import numpy as np
import pytest

from debias_jax.tables.numbers import to_numbers


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["12.50", "", "-3", "1e3", ".5", "NA"], [12.5, np.nan, -3, 1000, 0.5, np.nan]),
        (["83,75", "1,234", "7"], [83.75, 1.234, 7]),
        (["1,234", "7"], [1234, 7]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "1.234.567", "2,5"], [1234, 1234567, 2.5]),
        (["$1,200.50", "-$3", "($4.00)", "US$ 5"], [1200.5, -3, -4, 5]),
        (["1\u202f200,50\xa0€", "\u22123 EUR", "R$ 2,5"], [1200.5, -3, 2.5]),
        (["CHF 1'200.50", "₹1,23,456"], [1200.5, 123456]),
        (["40%", "12,5 %"], [0.4, 0.125]),
    ],
)
def test_a_column_is_read_in_one_notation(cells, numbers):
    np.testing.assert_array_equal(to_numbers(cells), numbers)


@pytest.mark.parametrize(
    "cells",
    [[], ["", " "], ["1", "two"], ["1,5", "1.5"], ["1.2.3"], ["$", "$$"], ["2020-01-02"], ["inf"]],
)
def test_other_columns_are_not_numbers(cells):
    assert to_numbers(cells) is None
