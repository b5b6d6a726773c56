import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from rayform.spec import values as v


@pytest.mark.parametrize(
    ("kind", "written", "value"),
    [
        (v.Bytes, "2Gi", 2 * 2**30),
        (v.Bytes, "300G", 300 * 10**9),
        (v.Bytes, "1.5Ti", 3 * 2**39),
        (v.Bytes, 3_000_000_000, 3 * 10**9),
        (v.Bytes, 3e9, 3 * 10**9),
        (v.Cpu, "500m", 0.5),
        (v.Cpu, "4", 4),
        (v.Cpu, v.Respelt("2.0", 2), 2),
        (v.Duration, "1h30m", 5400),
        (v.Duration, "250ms", 0.25),
        (v.Text, True, "true"),
        (v.Text, 0.9, "0.9"),
        (v.Port, 8265.0, 8265),
    ],
)
def test_a_value_is_read(kind, written, value):
    assert TypeAdapter(kind).validate_python(written) == value


@given(st.integers(10**6, 2**52))
def test_a_quantity_parses_back_to_the_same_size(size):
    assert v.parse_bytes(v.quantity(size)) == size


@given(st.integers(2 * 10**6, 2**52))
def test_a_size_shown_is_never_more_than_there_is(size):
    assert size * 0.9 <= v.parse_bytes(v.show_bytes(size)) <= size
