from hypothesis import given
from hypothesis import strategies as st

from tiergate.audit.windows import Window, decode_window, encode_window


@given(st.lists(st.lists(st.integers(0, 30) | st.integers(2**44, 2**44 + 5), max_size=10)))
def test_a_window_counts_each_thing_once_however_it_is_batched_and_stored(batches):
    window = Window()
    for batch in batches:
        counts = [(number, ("all", f"parity:{number % 2}")) for number in batch]
        window = decode_window(encode_window(window.plus(counts)))
    distinct = {number for batch in batches for number in batch}
    assert window.counted == window.counts.get("all", 0) == len(distinct)
    assert window.counts.get("parity:1", 0) == sum(number % 2 for number in distinct)


def test_a_minute_of_the_sale_takes_little_room():
    window = Window().plus((offset, ("all",)) for offset in range(300_000))
    assert len(encode_window(window)) < 500
