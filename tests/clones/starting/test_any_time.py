"""Any `when` in any zone is refused, or gives times that lie ahead, in order and apart."""

import itertools
import zoneinfo
from datetime import UTC, datetime, timedelta

from hypothesis import example, given, settings
from hypothesis import strategies as st

from shadowclone_hub.base.clock import format_time, parse_time
from shadowclone_hub.model.refusal import Refusal
from shadowclone_hub.node.timing import read_timing
from tests.support.texts import any_text

ODD = ("*", "?", "L", "LW", "5L", "1#5", "*/0", "5-1", "1-3/9", "1,", "jan", "sun", "²", "٣", "99")


def field(first, last):
    number = st.integers(first, last).map(str)
    term = number | number.map("*/{}".format) | st.builds("{}-{}".format, number, number)
    return st.just("*") | st.lists(term, min_size=1, max_size=2).map(",".join)


@st.composite
def crons(draw):
    fields = [str(draw(st.integers(0, 59)))]
    fields += [draw(field(*span)) for span in ((0, 23), (1, 31), (1, 12), (0, 7))]
    if draw(st.booleans()):
        fields[draw(st.integers(0, 4))] = draw(st.sampled_from(ODD) | field(0, 60) | any_text)
    return " ".join(fields)


single_times = st.builds(
    "{}{}".format, st.datetimes().map(datetime.isoformat), st.sampled_from(["", "Z", "-23:59", "x"])
)
zones = st.sampled_from(sorted(zoneinfo.available_timezones()))
moments = st.datetimes(datetime(2027, 1, 1), datetime(2040, 1, 1), timezones=st.just(UTC))


@settings(max_examples=100)
@given(crons() | single_times, zones | zones.map(str.upper) | any_text.filter(bool), moments)
@example("9999-12-31T23:00Z", "Asia/Tokyo", datetime(2030, 1, 1, tzinfo=UTC))
@example("*/10 * * * *", "Europe/Berlin", datetime(2030, 10, 27, 0, 45, tzinfo=UTC))
def test_any_when_is_refused_or_can_be_fired_stored_and_worded(when, zone, now):
    try:
        timing = read_timing(when, zone, {}, now)
    except Refusal as refusal:
        assert refusal.code == "invalid"  # noqa: PT017
        return
    times = list(itertools.islice(timing.after(now), 4))
    assert now < times[0]
    assert all(b - a >= timedelta(minutes=1) for a, b in itertools.pairwise(times))
    assert abs(parse_time(format_time(times[0])) - times[0]) < timedelta(seconds=1)
    assert timing.timezone in timing.in_words(times[0])
    assert read_timing(timing.when, timing.timezone, {}, now) == timing
