from datetime import UTC, date, datetime, time, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import genens
from genens.errors import InputError
from tests.data import one_column

START = datetime(2015, 2, 22, 18, 15)
TIMES = [START + timedelta(days=11 * at, minutes=397 * at) for at in range(40)]
DAYS = [datetime.combine(one, time()) for one in TIMES]
LENGTHS = [timedelta(minutes=97 * at, seconds=at) for at in range(40)]


def column_of(cells, kind=None):
    return one_column.column_of(cells, kind, "when")


def read(column, cells):
    values = column.encoder.encode(pd.Series(cells, name="when"))
    return pd.DataFrame(values, columns=column.encoder.features)


def written(form, moments=TIMES):
    return [one.strftime(form) for one in moments]


def assert_reads(column, cells, moments):
    found = read(column, cells)
    elapsed = [(one - moments[0]) / timedelta(days=1) for one in moments]
    np.testing.assert_allclose(found["days elapsed"] - found["days elapsed"][0], elapsed, atol=1e-9)
    assert found["weekday"].tolist() == [one.weekday() for one in moments]
    assert found["day of the year"].tolist() == [one.timetuple().tm_yday for one in moments]
    if moments is TIMES:
        np.testing.assert_allclose(found["hour"], [one.hour + one.minute / 60 for one in moments])


@pytest.mark.parametrize(
    "cells",
    [
        TIMES,
        pd.Series(TIMES, dtype=object),
        pd.Series(TIMES, dtype="M8[s]"),
        pd.Series(TIMES).dt.tz_localize("Asia/Tokyo"),
        pd.Series(TIMES).dt.to_period("min"),
        pd.Categorical(written("%Y-%m-%d %H:%M")),
        written("%Y-%m-%dT%H:%M:%S.000Z"),
        written("%Y%m%dT%H%M%S"),
        written("%Y/%m/%d %H:%M:%S UTC"),
        written("%d-%m-%Y %H.%M"),
        written("%d.%m.%y %H:%M"),
        written("%m/%d/%Y %I:%M:%S %p"),
        written("%a, %d %b %Y %H:%M:%S -0500"),
        written("%B %d, %Y at %I:%M%p"),
        written("%d-%b-%y %H:%M"),
        written("%a %b %d %H:%M:%S +0000 %Y"),
        written("%a %b %d %H:%M:%S %Y"),
        written("%d/%b/%Y:%H:%M:%S +0100"),
        written("%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)"),
        [f"{one:%Y-%m-%d %H:%M} {'EDT' if 3 < one.month < 11 else 'EST'}" for one in TIMES],
    ],
)
def test_every_spelling_gives_the_same_features_in_a_fit_and_later(cells):
    assert_reads(column_of(cells), cells, TIMES)
    pd.testing.assert_frame_equal(read(column_of(TIMES), cells), read(column_of(TIMES), TIMES))


def test_dates_without_times_have_no_hour():
    for cells in ([one.date() for one in DAYS], written("%d %B %Y"), written("%d%b%Y")):
        assert_reads(column := column_of(cells), cells, DAYS)
        assert not any("hour" in name for name in column.encoder.features)


def test_eight_digits_are_a_date_only_if_declared():
    numbers = [int(word) for word in written("%Y%m%d")]
    assert column_of(numbers).kind == column_of(written("%Y%m%d")).kind == "numeric"
    assert_reads(column_of(numbers, "date"), np.array(numbers, float), DAYS)


def test_zones_are_brought_to_the_commonest_clock():
    home = timezone(timedelta(hours=2))
    aware = [one.replace(tzinfo=home) for one in TIMES]
    cells = [(one if at % 3 else one.astimezone(UTC)).isoformat() for at, one in enumerate(aware)]
    column = column_of(cells)
    for later in (cells, pd.to_datetime(aware, utc=True), TIMES):
        assert_reads(column, later, TIMES)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Europe/Paris"])
@pytest.mark.parametrize("as_text", [False, True])
def test_each_row_has_its_local_hour_across_a_change_of_the_clocks(zone, as_text):
    aware = pd.Series(TIMES).dt.tz_localize(zone)
    column = column_of(aware.map(pd.Timestamp.isoformat) if as_text else aware)
    for later in (aware, aware.astype(str), aware.dt.tz_convert("UTC"), TIMES):
        assert_reads(column, later, TIMES)
    assert read(column, aware[12:13])["hour"][0] == TIMES[12].hour + TIMES[12].minute / 60


def test_a_fit_in_winter_reads_the_local_hour_in_summer():
    column = column_of([f"2024-01-{at:02} {at:02}:00-05:00" for at in range(1, 20)])
    later = ["2024-07-01 09:00-04:00", "2024-01-05 14:00Z"]
    assert read(column, later)["hour"].tolist() == [9, 9]


def test_months_in_other_languages():
    cells = {
        "3 mars 2024": (2024, 3, 3),
        "12. Dezember 2023": (2023, 12, 12),
        "lundi 1er avril 2024": (2024, 4, 1),
        "5 fevr. 2022": (2022, 2, 5),
        "Di., 7. Mrz 2023": (2023, 3, 7),
        "mar, 9 de enero de 2024": (2024, 1, 9),
        "15 ottobre 2021": (2021, 10, 15),
        "2 października 2020": (2020, 10, 2),
        "8 мая 2019 г.": (2019, 5, 8),
        "4 Ιουλίου 2018": (2018, 7, 4),
        "2017년 6월 3일": (2017, 6, 3),
    }
    assert_reads(column_of(list(cells)), list(cells), [datetime(*one) for one in cells.values()])


@pytest.mark.parametrize("form", ["%b-%y", "%d %b %y", "%y/%m/%d"])
@pytest.mark.parametrize("years", [range(1940, 1967), range(1955, 2006), range(2020, 2033)])
def test_two_digit_years_fall_in_one_run(form, years):
    days = [datetime(year, year % 12 + 1, 1) for year in years]
    cells = written(form, days)
    column = column_of(cells, "date-ymd" if form[1] == "y" else None)
    assert_reads(column, cells, days)
    first = column.encoder.first_year
    assert f"two-digit years from {first} to {first + 99}" in column.note
    assert read(column, cells[:1])["days elapsed"][0] == read(column, days[:1])["days elapsed"][0]


def test_dates_before_1677_and_after_2262():
    days = [datetime(1066 + 40 * at, 10, 1 + at % 20) for at in range(40)]
    for cells in (written("%Y-%m-%d", days), written("%d %B %Y", days), np.array(days, "M8[s]")):
        assert_reads(column_of(cells), cells, days)


def test_the_order_is_kept_for_later_rows():
    day_first, month_first = column_of(written("%d/%m/%Y")), column_of(written("%m/%d/%Y"))
    assert day_first.note == "used as dates, day first"
    assert read(day_first, ["03/02/2015"])["day of the year"][0] == 34
    assert read(month_first, ["03/02/2015"])["day of the year"][0] == 61
    with pytest.raises(InputError, match=r"read day first, but '02/22/2015' in row 0.*month first"):
        read(day_first, written("%m/%d/%Y"))
    with pytest.raises(InputError, match="may be day first or month first"):
        read(column_of(DAYS), ["03/02/2015"])


def test_an_order_that_cannot_be_told_is_left_to_the_user():
    firsts = [datetime(2020 + at // 12, at % 12 + 1, 1) for at in range(30)]
    cells = written("%d/%m/%Y", firsts)
    column = column_of(cells)
    assert column.encoder is None
    assert "'date-dmy' or 'date-mdy'" in column.note
    with pytest.raises(InputError, match="'01/02/2020' may be day first or month first"):
        column_of(cells, "date")
    assert_reads(column_of(cells, "date-dmy"), cells, firsts)
    assert column_of(written("%d/%m/%Y")[:20] + written("%m/%d/%Y")[20:]).encoder is None


def test_a_short_year_in_front_is_not_taken_for_a_day():
    days = DAYS[:12]
    cells = written("%y-%m-%d", days)
    assert "year first" in column_of(cells).note
    assert_reads(column_of(cells, "date-ymd"), cells, days)


def test_stray_cells_are_missing_and_named():
    cells = [*written("%Y-%m-%d"), "soon", "2015-02-30", "", None]
    column = column_of(cells)
    assert "(2) are missing, first 'soon' in row 40" in column.note
    assert read(column, ["soon"]).isna().all(axis=None)
    with pytest.warns(UserWarning, match=r"'soon' in row 40.*2 in all"):
        assert read(column_of(DAYS), cells).isna().all(axis=1).tolist() == [False] * 40 + [True] * 4
    with pytest.raises(InputError, match=r"'42057' in row 0.*not a date"):
        read(column, [42057, 42058])
    assert read(column, [np.nan]).isna().all(axis=None)


def test_later_dates_that_lost_their_times_get_a_warning():
    with pytest.warns(UserWarning, match="no time of day"):
        read(column_of(TIMES), DAYS)


def test_a_few_months_stay_categories_for_an_agent_that_reads_no_dates():
    X = pd.DataFrame({"month": ["2020-01", "2020-02", "2020-03"] * 10, "size": np.arange(30) % 7})
    assert column_of(X["month"]).kind == "date"
    assert genens.NaiveBayes().fit(X, [0, 1, 1] * 10).score(X, [0, 1, 1] * 10) == 1


def test_times_of_day():
    for cells in ([one.time() for one in TIMES], written("%H:%M"), written("%I:%M %p")):
        found = read(column_of(cells), cells)
        assert "weekday" not in found
        np.testing.assert_allclose(found["hour"], [one.hour + one.minute / 60 for one in TIMES])


@pytest.mark.parametrize(
    "cells",
    [
        pd.Series(LENGTHS, dtype="m8[ms]"),
        pd.Series(LENGTHS, dtype=object),
        [str(one) for one in LENGTHS],
        [str(pd.Timedelta(one)) for one in LENGTHS],
        [pd.Timedelta(one).isoformat() for one in LENGTHS],
        [f"{97 * at // 60}:{97 * at % 60:02}:{at:02}" for at in range(40)],
    ],
)
def test_durations_are_seconds(cells):
    for column in (column_of(cells), column_of(LENGTHS)):
        assert column.numbers(one_column.cells_of(cells)).tolist() == [
            5821 * at for at in range(40)
        ]


def test_a_negative_duration():
    cells = pd.Series(["-1 days +23:00:00", "-1 day, 23:00:00", "-1:00:00", "-PT1H"])
    assert column_of(LENGTHS).numbers(one_column.cells_of(cells)).tolist() == [-3600] * 4


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.10", "1.3.11"],
        ["May", "June"],
        ["10-12", "1-5"],
        ["12.30", "18.15"],
        ["2015.1", "2016.2"],
    ],
)
def test_lookalikes_are_no_dates(cells):
    assert column_of(cells * 15).kind != "date"


def test_a_model_learns_from_the_weekday_and_is_saved(tmp_path):
    days = [
        date(2021, 1, 1) + timedelta(int(at)) for at in np.random.default_rng(0).permutation(150)
    ]
    X = pd.DataFrame({"when": written("%d/%m/%Y", days), "noise": np.arange(150) % 11})
    y = np.array([one.weekday() >= 5 for one in days], dtype=int)
    model = genens.AgreementEnsemble(preset="fast", random_state=0)
    genens.save_model(model.fit(X[:100], y[:100]), tmp_path / "m.genens")
    later = X[100:].assign(when=pd.to_datetime(days[100:]))
    assert genens.load_model(tmp_path / "m.genens").score(later, y[100:]) > 0.9
