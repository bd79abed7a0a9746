import pytest

from handvox.frames.newest import Newest


def test_a_newer_item_replaces_the_waiting_one_and_is_counted():
    slot = Newest()
    assert [slot.put(item) for item in "abc"] == [None, "a", "b"]
    assert slot.take() == ("c", 2)
    slot.put("d")
    assert slot.take() == ("d", 0)


@pytest.mark.parametrize("live", [False, True])
def test_every_item_of_a_source_is_taken_or_counted_and_its_failure_comes_last(live):
    def source():
        yield from range(500)
        raise OSError("unplugged")

    slot, taken = Newest(), []
    slot.fill_from(source(), live=live)
    with pytest.raises(OSError, match="unplugged"):
        taken.extend(slot)
    assert taken[-1][0] == 499
    assert len(taken) + sum(skipped for _, skipped in taken) == 500
    assert live or len(taken) == 500
