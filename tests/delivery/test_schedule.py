import pytest

from stockpost.delivery.schedule import LONGEST_RETRY_AFTER, next_delay, parse_retry_after

NOW = 1_799_107_200  # 5 January 2027, midnight UTC


@pytest.mark.parametrize("chance", [0, 1])
def test_retries_start_within_ten_seconds_and_end_after_about_three_days(chance):
    delays = [delay for failures in range(1, 100) if (delay := next_delay(failures, chance=lambda: chance))]
    assert 5 <= delays[0] < 10
    assert delays == sorted(delays)
    assert 2.7 < sum(delays) / 86_400 < 3.4


def test_failures_at_the_same_moment_are_spread_out():
    assert len({next_delay(1) for _ in range(20)}) > 1


def test_retry_after_lengthens_a_wait_but_never_shortens_it_or_adds_attempts():
    assert next_delay(1, retry_after=120) == 120
    assert next_delay(1, retry_after=0) >= 5
    assert next_delay(99, retry_after=120) is None


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (" 120 ", 120),
        ("Tue, 05 Jan 2027 00:02:00 GMT", 120),
        ("Tue Jan  5 00:02:00 2027", 120),
        ("Mon, 04 Jan 2027 00:00:00 GMT", 0),
        ("Fri, 31 Dec 9999 23:59:59 GMT", LONGEST_RETRY_AFTER),
        pytest.param("9" * 5000, LONGEST_RETRY_AFTER, id="huge"),
        *((garbage, None) for garbage in ("", "soon", "-5", "nan", "²", "Tue, 99 Jan 2027 00:00:00 GMT")),
    ],
)
def test_retry_after_is_seconds_or_a_date_and_is_capped(header, seconds):
    assert parse_retry_after(header, NOW) == seconds
