"""Files of sensors and electrodes: ids of several columns, clocks, and recordings cut into windows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from quanvo.data import DataError, Expectation, ReadOptions, Windows, load, load_series

ELECTRODES = ["AF3", "F7", "O1", "T8"]


def activities(users=2, steps=5, restart=False):
    """As the WISDM set: each user walks and then jogs."""
    user, activity, step = np.indices((users, 2, steps)).reshape(3, -1)
    head = {
        "user": 30 + user,
        "activity": np.array(["Walking", "Jogging"])[activity],
        "timestamp": 49_105_962_326_000 + 50_000_000 * (step + steps * activity * (not restart)),
    }
    x = np.random.default_rng(0).normal(size=(3, len(user))).round(3) + 1e-4
    return pd.DataFrame(head | dict(zip("xyz", x, strict=True)))


def eeg(names=ELECTRODES, states=(0, 1, 0, 1), steps=50, smooth=False):
    x = np.random.default_rng(0).normal(size=(steps * len(states), len(names)))
    x = x.cumsum(axis=0) if smooth else x
    return pd.DataFrame(4000 + x.round(2), columns=names).assign(state=np.repeat(states, steps))


def as_arff(table):
    header = "".join(f"@attribute {name} numeric\n" for name in table.columns[:-1])
    states = ",".join(map(str, table.iloc[:, -1].unique()))
    return f"% EEG\n@relation r\n{header}@attribute state {{{states}}}\n\n@data\n" + table.to_csv(
        index=False, header=False
    )


def by_series(table, columns, steps):
    return table[columns].to_numpy(np.float32).reshape(-1, steps, len(columns)).swapaxes(1, 2)


def test_a_semicolon_may_end_each_row(saved):
    x, y = load_series(saved("walk,1.5,2.5,0.5;\nrun,1,2,3;\nwalk,4,2.5,1;\nrun,0.5,3,2;"))
    assert (x.shape, x[3, 0].tolist(), y.tolist()) == ((4, 1, 3), [0.5, 3, 2], ["walk", "run"] * 2)


@pytest.mark.parametrize("restart", [False, True])
def test_a_change_of_label_within_a_subject_starts_a_series(saved, restart):
    table = activities(restart=restart)
    data = load(saved(table))
    np.testing.assert_array_equal(data.train.x, by_series(table, [*"xyz"], 5))
    assert (data.train.x.shape, data.train.subjects.tolist()) == ((4, 3, 5), ["30", "30", "31", "31"])
    assert any("--window" in note for note in data.notes)


def test_a_label_that_comes_back_is_a_new_series_in_any_order_of_rows(saved):
    table = activities(1, 6).assign(activity=np.repeat(["sit", "walk", "sit"], 4))
    x, y = load_series(saved(table.sort_values("activity", kind="stable")))
    assert y.tolist() == ["sit", "sit", "walk"]
    np.testing.assert_array_equal(x, by_series(table, [*"xyz"], 4)[[0, 2, 1]])


def test_one_mistyped_label_does_not_cut_a_subjects_series(saved):
    table = activities()
    table.loc[2, "activity"] = "Walkign"
    with pytest.raises(DataError, match="Line 4 has the label 'Walkign'"):
        load(saved(table))


@pytest.mark.parametrize(
    "names", [("subject", "trial"), ("user", "session"), ("id", "trial"), ("who", "take")]
)
def test_trials_are_numbered_within_each_subject(saved, names):
    who, take, time = np.indices((2, 3, 4)).reshape(3, -1)
    value = np.arange(24) / 7
    table = pd.DataFrame({names[0]: who, names[1]: take, "time": time, "value": value, "label": take % 2})
    cases = load(saved(table), ReadOptions(id_column=list(names) if "who" in names else None)).train
    np.testing.assert_allclose(cases.x, value.reshape(6, 1, 4), rtol=1e-6)
    assert (cases.ids[4], cases.subjects.tolist()) == ("1/1", [*"000111"])


def test_series_that_overlap_in_time_keep_their_own_steps(saved):
    days = [pd.date_range(first, periods=10) for first in ("2024-01-01 08:00", "2024-01-08 20:00")]
    table = pd.DataFrame(
        {"id": np.repeat([*"ab"], 10), "time": days[0].append(days[1]), "value": np.arange(20) / 2}
    )
    x, _ = load_series(saved(table.assign(label=table.id)))
    assert x.tolist() == (np.arange(20) / 2).reshape(2, 1, 10).tolist()


RECORDINGS = {
    "electrodes": eeg(),
    "electrodes that are named like steps": eeg(["T7", "T8", "O1", "O2"]),
    "two states": eeg(states=("open", "closed")),
    "numbered channels": eeg(["ch1", "ch2", "ch3", "ch4"]),
    "any names, and a state that comes back": eeg(["left", "right", "top", "back"]),
    "names like steps, but smooth downwards": eeg(["V1", "V2", "V3", "V4"], smooth=True),
}


@pytest.mark.parametrize("table", RECORDINGS.values(), ids=RECORDINGS)
@pytest.mark.parametrize("suffix", [".csv", ".arff"])
def test_a_recording_asks_for_a_window_and_is_cut_by_it(saved, table, suffix):
    path = saved(table if suffix == ".csv" else as_arff(table), f"eeg{suffix}")
    with pytest.raises(DataError, match="--window"):
        load(path)
    x, y = load_series(path, window=25)
    np.testing.assert_array_equal(x, by_series(table, table.columns[:4], 25))
    assert y.tolist() == table.state[::25].astype(str).tolist()
    assert load(path, ReadOptions(layout="wide", label="last")).train.x.shape == (len(table), 1, 4)


def test_an_arff_recording_may_declare_subjects_and_dates(saved):
    header = (
        "@attribute subject {'p 1',p2}\n@attribute time date\n@attribute x real\n@attribute s {A,a}\n@data\n"
    )
    rows = [
        f"{who},'2024-01-31 10:00:0{t}',{t}.5,{'Aa'[t // 2]}\n" for who in ("'p 1'", "p2") for t in range(4)
    ]
    cases = load(saved(header + "% first\n".join(rows), "a.arff"), ReadOptions(window=2)).train
    assert (cases.y.tolist(), cases.subjects.tolist()) == ([*"AaAa"], ["p 1", "p 1", "p2", "p2"])
    assert cases.x[:2, 0].tolist() == [[0.5, 1.5], [2.5, 3.5]]


def test_rows_that_may_be_steps_are_not_read_as_series_in_silence(saved):
    data = load(saved(eeg(["a", "b", "c", "d"], states=("up", "down"))))
    assert any("--window" in note for note in data.notes)


def test_no_window_crosses_a_label_a_subject_or_a_gap(saved):
    table = activities(steps=10).assign(x=np.arange(40) + 0.5).drop(index=23)
    table.loc[35:, "timestamp"] -= 10**12  # the clock is set back
    table["timestamp"] += np.random.default_rng(0).integers(0, 10**7, 39)  # and it jitters
    data = load(saved(table), ReadOptions(window=4, hop=3))
    firsts = [0, 3, 6, 10, 13, 16, 24, 30, 35]
    assert (data.train.x[:, 0] - 0.5).tolist() == [[first + step for step in range(4)] for first in firsts]
    assert data.train.times.tolist() == [[table.timestamp[n], table.timestamp[n + 3]] for n in firsts]
    assert data.train.subjects.tolist() == ["30"] * 6 + ["31"] * 3
    assert any("Left out 3 of 39 steps" in note for note in data.notes)


FORMS = {
    "newest first": lambda table: table.sort_values(["user", "timestamp"], ascending=[True, False]),
    "users by turns": lambda table: table.sort_values("timestamp", kind="stable"),
    "a row for each value": lambda table: table.melt(["user", "activity", "timestamp"], var_name="axis"),
    "dates": lambda table: table.assign(timestamp=pd.to_datetime(table.timestamp)),
    "days first": lambda table: table.assign(
        timestamp=pd.to_datetime(table.timestamp + 2 * 10**15).dt.strftime("%d.%m.%Y %T.%f")
    ),
    "times of day": lambda table: table.assign(timestamp=pd.to_datetime(table.timestamp).dt.time),
    "a clock of whole seconds": lambda table: table.assign(timestamp=table.timestamp // 10**9),
    "row numbers": lambda table: table.assign(sample=range(len(table))),
    "no clock": lambda table: table.drop(columns="timestamp"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_recording_gives_the_same_windows(saved, form):
    table = activities(steps=60)
    np.testing.assert_array_equal(
        load_series(saved(form(table)), window=20)[0], by_series(table, [*"xyz"], 20)
    )


def test_a_recording_without_a_header_needs_its_columns_named_once(saved):
    table = activities(steps=40)
    path = saved(table.to_csv(index=False, header=False).replace("\n", ";\n"), "raw.txt")
    for options in ({}, {"window": 20}, {"window": 20, "label": 2}, {"window": 20, "id_column": 1}):
        with pytest.raises(DataError, match=r"--label|--window|--time-column"):
            load(path, ReadOptions(**options))
    data = load(path, ReadOptions(window=20, id_column=1, time_column=3))
    np.testing.assert_array_equal(data.train.x, by_series(table, [*"xyz"], 20))

    later = saved(table.drop(columns="activity").to_csv(index=False, header=False))
    like = Expectation(channels=data.train.channels, table=data.description)
    np.testing.assert_array_equal(load(later, ReadOptions(like=like), labelled=False).train.x, data.train.x)


def test_a_channel_that_moves_like_a_clock_is_named(saved):
    data = load(saved(eeg().assign(elapsed=np.arange(200) / 128)), ReadOptions(window=25))
    assert any("'elapsed' moves like a time" in note for note in data.notes)


def test_gaps_are_filled_within_a_stretch_and_unlabelled_steps_are_left_out(saved):
    text = "x,y,label\n1,0,a\n,0.5,a\n3,0,a\n,0,a\n9,1,b\n9,1,b\n9,2,b\n9,1,b\n" + "7,7,\n" * 4
    data = load(saved(text), ReadOptions(window=4))
    assert (data.train.x[:, 0].tolist(), data.train.filled) == ([[1, 2, 3, 3], [9, 9, 9, 9]], 2)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (eeg(), {"window": 51}, "longest stretch .* has 50"),
        (activities(), {"hop": 2}, "--hop needs --window"),
        (eeg(), {"window": 0}, "--window must be at least 1"),
        (eeg(["t0", "t1", "t2"]), {"window": 2}, "these rows are series"),
        (activities(steps=40).eval("code = (activity == 'Walking') * 3"), {"window": 9}, "the label again"),
    ],
)
def test_a_window_that_cannot_apply_is_refused(saved, table, options, message):
    with pytest.raises(DataError, match=message):
        load(saved(table), ReadOptions(**options))


def test_windows_are_indexed_like_the_array_that_they_stand_for(saved):
    x, y = load_series(saved(eeg()), window=8, hop=3)
    whole = np.array(
        [eeg()[ELECTRODES][s + t :][:8].T for s in range(0, 200, 50) for t in range(0, 43, 3)], "f4"
    )
    assert isinstance(x, Windows) and (x.shape, x.size, len(list(x))) == (whole.shape, whole.size, len(whole))
    for index in (-1, slice(2, 9), [5, 1], whole[:, 0, 0] > 4000, (3, 1), np.s_[:, 1, 2:], np.s_[..., 0]):
        np.testing.assert_array_equal(x[index], whole[index], strict=True)
    np.testing.assert_array_equal(x - 1, whole - 1)
    assert load((x, y)).train.x is x


def test_memory_does_not_grow_with_the_overlap(saved):
    path, peaks = saved(eeg(steps=10_000)), []
    for hop in (1000, 1000, 10):  # the first also imports
        tracemalloc.start()
        x, _ = load_series(path, window=1000, hop=hop)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert 4 * x.size > 5 * peaks[2] and peaks[2] < 1.1 * peaks[1]
