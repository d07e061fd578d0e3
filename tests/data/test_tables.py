import numpy as np
import pandas as pd
import pytest

from quanvo.data import DataError, Expectation, ReadOptions, load, load_series

X = np.random.default_rng(0).normal(size=(12, 6)).round(4)
Y = ["Walk", "NA", "Café"] * 4
NUMBERED = ["1", "2", "3"] * 4
STEPS = [f"t{step}" for step in range(6)]
WIDE = pd.DataFrame(X, columns=STEPS).assign(label=Y)[["label", *STEPS]]
CLEAN = WIDE.to_csv(index=False)
BODY = WIDE.to_csv(index=False, header=False)
LONG = pd.DataFrame(
    [(f"s{c}", t, "xy"[k], X[c, 3 * k + t], Y[c]) for c in range(12) for k in range(2) for t in range(3)],
    columns=["id", "time", "channel", "value", "label"],
)


def check(result, x=X[:, None], y=Y):
    np.testing.assert_allclose(result[0], x, rtol=1e-6)
    assert result[1].tolist() == y


AS_SAVED = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons and decimal commas": WIDE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": WIDE.to_csv(index=False, decimal=","),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n,,,\n" + CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "titles": "Gait study, spring\nRate,100\n\n" + CLEAN,
    "title without a header": "Gait study\n2024\n" + BODY,
    "units": CLEAN.replace("t5\n", "t5\n,mV,mV,mV,mV,mV,mV\n"),
    "footer": CLEAN + "Total,1,2,3,4,5,6\n\nSource: the lab\n",
    "repeated header": CLEAN.replace("\nCafé", "\n" + CLEAN.split("\n")[0] + "\nCafé"),
    "empty margins": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "label spelling": CLEAN.replace("Walk", " walk ", 1).replace("Café", "CAFÉ", 1),
    "label last, any name": WIDE[[*STEPS, "label"]].rename(columns={"label": "gait"}),
    "a label named like a channel": CLEAN.replace("label", "kind"),
    "numbers as names": "gait,0,1,2,3,4,5\n" + BODY,
    "pandas' defaults": pd.DataFrame(WIDE.to_numpy()).to_csv(),
    "row numbers": WIDE.to_csv(header=False),
    "R's row names": CLEAN.split("\n")[0] + "\n" + WIDE.set_axis(range(1, 13)).to_csv(header=False),
    "id and notes": WIDE.assign(subject=[7, 8] * 6, note="fine", date="2024-01-31"),
    "columns out of order": WIDE[["t3", "t5", "label", "t0", "t1", "t2", "t4"]],
    "steps sorted as text": WIDE.set_axis(
        ["label", *(f"t{8 + step}" for step in range(6))], axis=1
    ).sort_index(axis=1),
    "hours past midnight": WIDE.set_axis(["label", "h21", "h22", "h23", "h0", "h1", "h2"], axis=1),
    "quarters": WIDE.set_axis(
        ["label", *(f"Q{q}_{year}" for year in (2020, 2021, 2022) for q in (1, 3))], axis=1
    ),
    **{
        names: WIDE.set_axis(["label", *names.split()], axis=1)
        for names in (
            "0.0s 0.25s 0.5s 0.75s 1.0s 1.25s",
            "10:00 11:00 12:00 1:00 2:00 3:00",
            "h00_00 h00_30 h01_00 h01_30 h02_00 h02_30",
            "t0.0 t0.3 t0.6 t1.0 t1.3 t1.6",
            "w2.5 w2.0 w1.5 w1.0 w0.5 w0.0",
            "X2000.01 X2000.02 X2000.03 X2001.01 X2001.02 X2001.03",
            "t-1 t0 t1 t2 t3 t4",
            "10am 11am 12pm 1pm 2pm 3pm",
        )
    },
    "saved twice by pandas": WIDE.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "typographic minus": CLEAN.replace("-", "−"),
    "spaces": CLEAN.replace(",", "   "),
}


@pytest.mark.parametrize("table", AS_SAVED.values(), ids=AS_SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(saved, table):
    check(load_series(saved(table)))


@pytest.mark.parametrize("order", [["label", *STEPS], [*STEPS, "label"]])
@pytest.mark.parametrize("x", [X, (X * 1000).round()], ids=["fractions", "counts"])
def test_numbered_classes_are_found_at_either_end(saved, order, x):
    table = pd.DataFrame(x, columns=STEPS).assign(label=[1.0, 2.0, 3.0] * 4)[order]
    check(load_series(saved(table.to_csv(index=False, header=False))), x[:, None], NUMBERED)


SIDE_BY_SIDE = LONG.pivot(index=["id", "time", "label"], columns="channel", values="value").loc[
    LONG.id.unique()
]
CHANNEL_ROWS = LONG.pivot(index=["id", "channel", "label"], columns="time", values="value").loc[
    LONG.id.unique()
]
FORMS = {
    "long": LONG,
    "rows in any order": pd.concat(
        [rows.sample(frac=1, random_state=0) for _, rows in LONG.groupby("id", sort=False)]
    ),
    "dates": LONG.assign(time=LONG.time.map({0: "30.01.2024", 1: "31.01.2024", 2: "01.02.2024"})),
    "label once": LONG.assign(label=LONG.label.mask(LONG.id.duplicated())),
    "label of any name": LONG.rename(columns={"label": "gait"}),
    "no time": LONG.drop(columns="time"),
    "a column for each channel": SIDE_BY_SIDE.reset_index(),
    "a row for each channel": CHANNEL_ROWS.reset_index(),
    "a row for each channel, steps out of order": CHANNEL_ROWS[[2, 0, 1]].add_prefix("t").reset_index(),
    "channels by turns, with times": WIDE.set_axis(
        ["label", "x_0", "x_10", "x_20", "y_0", "y_10", "y_20"], axis=1
    )[["label", "x_0", "y_0", "x_10", "y_10", "x_20", "y_20"]],
    "channels past midnight": WIDE.set_axis(
        ["label", "x_h23", "x_h0", "x_h1", "o2_h23", "o2_h0", "o2_h1"], axis=1
    ),
    **{
        names: WIDE.set_axis(["label", *names.split()], axis=1)
        for names in (
            "x_0 x_1 x_2 y_0 y_1 y_2",
            "0_x 1_x 2_x 0_y 1_y 2_y",
            "x_0.0 x_0.5 x_1.0 y_0.0 y_0.5 y_1.0",
            "Fz_-4 Fz_0 Fz_4 Cz_-4 Cz_0 Cz_4",
            "ch1.1 ch1.2 ch1.3 ch2.1 ch2.2 ch2.3",
            "gdp2020_1 gdp2020_2 gdp2020_3 pop2020_1 pop2020_2 pop2020_3",
        )
    },
    "numbered channels by turns": WIDE[["label", "t0", "t3", "t1", "t4", "t2", "t5"]].set_axis(
        ["label", *(f"ch{channel}_{time}ms" for time in (0, 4, 8) for channel in (1, 2))], axis=1
    ),
    "saved twice by pandas": LONG.reset_index().to_csv(),
    "row numbers of any name": LONG.assign(X=range(101, 173)),
}


@pytest.mark.parametrize("table", FORMS.values(), ids=FORMS)
def test_every_form_of_multichannel_table_gives_the_same_series(saved, table):
    check(load_series(saved(table)), X.reshape(12, 2, 3))


def test_tenths_of_a_second_are_not_cut_into_channels(saved):
    x = np.random.default_rng(0).normal(size=(12, 120)).round(4)
    table = pd.DataFrame(x, columns=[f"t{step / 10}" for step in range(120)]).assign(label=Y)
    check(load_series(saved(table)), x[:, None])
    check(load_series(saved(table.sort_index(axis=1))), x[:, None])
    check(
        load_series(saved(table.rename(columns=lambda name: name.replace("t", "ch"))), channels_last=False),
        x.reshape(12, 12, 10),
    )


def test_names_with_two_counts_ask_which_is_the_channel(saved):
    path = saved(WIDE.set_axis(["label", "a0_b0", "a0_b1", "a1_b0", "a1_b1", "a2_b0", "a2_b1"], axis=1))
    with pytest.raises(DataError, match="--channels-last"):
        load(path)
    check(load_series(path, channels_last=False), X.reshape(12, 3, 2))
    check(load_series(path, channels_last=True), X.reshape(12, 3, 2).swapaxes(1, 2))


@pytest.mark.parametrize("names", ["C3_0 C3_4 C3_8 C4_0 C4_4 C4_8", "x_0 x_1 x_2 x_3 y_0 y_1"])
def test_what_may_be_channels_is_not_joined_silently(saved, names):
    (note,) = load(saved(WIDE.set_axis(["label", *names.split()], axis=1))).notes
    assert "read as one series" in note


AMBIGUOUS = {
    "two labels": (WIDE.assign(target=1), "--label", {"label": "label", "ignore": "target"}),
    "two texts": (WIDE.rename(columns={"label": "a"}).assign(b="x"), "--label", {"label": "a"}),
    "stray number": (WIDE.assign(age=X[:, 0]), "'age'.*--ignore", {"ignore": "age"}),
    "stray id": (WIDE.set_axis(np.arange(12) ** 2).to_csv(header=False), "--label", {"id_column": 1}),
    "wavelengths": ("Walk,400,410,420,430,440,450\n" + BODY, "--header", {"header": True}),
}


@pytest.mark.parametrize(("table", "message", "options"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_table_names_the_option_that_settles_it(saved, table, message, options):
    with pytest.raises(DataError, match=message.replace("--label", "--(label|ignore)")):
        load_series(saved(table))
    check(load_series(saved(table), **options))


def test_a_long_table_without_known_names_is_not_read_as_wide(saved):
    rows = [(case, step, X[case, step], Y[case]) for case in range(12) for step in range(6)]
    for header in (False, ["a", "b", "c", "d"]):
        path = saved(pd.DataFrame(rows).to_csv(index=False, header=header))
        with pytest.raises(DataError, match="--id-column"):
            load_series(path)
        check(load_series(path, id_column=1, time_column=2))


def test_thousands_are_never_guessed(saved):
    path = saved("label;t0;t1\na;1.234;2.500\nb;3.100;7\n")
    with pytest.raises(DataError, match="--decimal"):
        load_series(path)
    assert load_series(path, decimal=",")[0][0].tolist() == [[1234, 2500]]
    assert load_series(path, decimal=".")[0][0, 0, 1] == 2.5
    assert load_series(saved("label;t0;t1\na;1.234,5;2.500\nb;3,25;7\n"))[0][0].tolist() == [[1234.5, 2500]]


def test_other_encodings_need_their_option(saved):
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(DataError, match="--encoding"):
            load_series(saved(CLEAN, encoding=encoding))
        check(load_series(saved(CLEAN, encoding=encoding), encoding=encoding))


BROKEN = {
    "typo": (CLEAN.replace("0.1257", "0.12x7"), "Line 2, column 't0': '0.12x7' is no number"),
    "typo in a long table": (
        LONG.assign(time=LONG.time.map("2024-01-1{}".format)).to_csv(index=False).replace("0.1257", "x"),
        "Line 2",
    ),
    "no label": (CLEAN.replace("\nCafé", "\n", 1), "no label for line 4"),
    "stray delimiter": (CLEAN.replace("0.947", "0,947"), "Line 3 has a value in column 8"),
    "infinity": (CLEAN.replace("0.1257", "inf"), "Line 2, column 't0'.* infinite"),
    "no values": (CLEAN.replace("\nCafé", "\nWalk,,,,,,\nCafé", 1), "line 4 has no values"),
    "repeated step": (pd.concat([LONG, LONG[:1]]), "Lines 2 and 74 have the same"),
    "two labels in a series": (LONG.assign(label=["Run", *LONG.label[1:]]), "Line 3 has the label"),
    "day or month": (
        LONG.assign(time=LONG.time.map({0: "1/2/2024", 1: "2/1/2024", 2: "3/3/2024"})),
        "the month",
    ),
    "one stream": (
        WIDE.set_axis(["label", "time", "ch1", "ch2", "ch3", "ch4", "ch5"], axis=1),
        "--id-column",
    ),
    "empty": ("", "is empty"),
    "blank": ("\n,,\n", "is empty"),
    "header only": ("label,0,1,2\n", "no series below"),
    "header of words only": ("label,t0,t1\n", "no series below"),
    "NUL": (CLEAN + BODY * 40 + "Walk,1\0,2\n", "Line 494 holds a NUL byte"),
}


@pytest.mark.parametrize(("table", "message"), BROKEN.values(), ids=BROKEN)
def test_a_fault_is_named_with_its_place(saved, table, message):
    with pytest.raises(DataError, match=message):
        load_series(saved(table))


def test_gaps_are_interpolated_and_a_series_ends_at_its_last_value(saved):
    x, _ = load_series(saved("a,1,,3\nb,?,2.5,NaN,4.5,5\na,7,8,9,NaN,NaN\n"))
    assert [case.tolist() for case in x] == [[[1, 2, 3]], [[2.5, 2.5, 3.5, 4.5, 5]], [[7, 8, 9]]]


def test_a_step_without_a_row_is_a_gap(saved):
    rows = "".join(f"{case},{step},{step},{case}\n" for case in "ab" for step in (0, 1, 2, 4, 5))
    assert load_series(saved("id,time,value,label\n" + rows))[0][0].tolist() == [[0, 1, 2, 3, 4, 5]]


def test_fractions_are_targets_and_many_whole_numbers_need_a_task(saved):
    path = saved(WIDE.assign(label=X[:, 0]).to_csv(index=False, sep=";", decimal=","))
    check(load_series(path), y=X[:, 0].tolist())
    ages = saved(WIDE.assign(label=range(20, 80, 5)))
    with pytest.raises(DataError, match="--task"):
        load(ages)
    assert load(ages, ReadOptions(task="regression")).train.y[1] == 25


def test_a_file_to_predict_needs_no_labels(saved):
    path = saved(WIDE[STEPS].to_csv(index=False, header=False))
    with pytest.raises(DataError, match="--label"):
        load(path)
    data = load(path, ReadOptions(like=Expectation(length=6)), labelled=False)
    assert (data.task, data.train.y, data.train.x.shape) == (None, None, (12, 1, 6))
    with pytest.raises(DataError, match="--label"):  # one column more than the model takes
        load(path, ReadOptions(like=Expectation(length=5)), labelled=False)


def test_a_test_files_channels_are_matched_by_name(saved):
    table = SIDE_BY_SIDE.reset_index()
    data = load(saved(table), test=saved(table[table.columns[::-1]], "other.csv"))
    np.testing.assert_array_equal(data.test.x, data.train.x)
    with pytest.raises(DataError, match="channels are 'x', 'z'"):
        load(saved(table), test=saved(table.rename(columns={"y": "z"}), "other.csv"))


MONTHS = WIDE.set_axis(["label", "jan", "feb", "mar", "apr", "may", "jun"], axis=1)


def test_a_test_files_named_steps_are_matched_by_name(saved):
    data = load(saved(MONTHS), test=saved(MONTHS.sort_index(axis=1), "other.csv"))
    np.testing.assert_array_equal(data.test.x, data.train.x)


def test_reordered_steps_with_another_name_among_them_are_refused(saved):
    other = MONTHS.rename(columns={"jun": "june"})
    assert load(saved(MONTHS), test=saved(other, "other.csv")).test.x.shape == (12, 1, 6)
    with pytest.raises(DataError, match=r"another order.*'jun', 'june'"):
        load(saved(MONTHS), test=saved(other.sort_index(axis=1), "other.csv"))


def test_a_constant_channel_is_not_taken_for_the_missing_label(saved):
    table = SIDE_BY_SIDE.reset_index().drop(columns="label").assign(age=np.repeat(range(30, 42), 3))
    data = load(saved(table), ReadOptions(like=Expectation(channels=("x", "y", "age"))), labelled=False)
    assert (data.train.y, data.train.x[:, 2, 0].tolist()) == (None, list(range(30, 42)))


@pytest.mark.parametrize(
    ("table", "x"),
    [(MONTHS, X[:, None]), (SIDE_BY_SIDE.reset_index(), X.reshape(12, 2, 3)), (LONG, X.reshape(12, 2, 3))],
)
def test_the_label_as_numbers_is_not_read_as_data(saved, table, x):
    path = saved(table.assign(code=table.label.map({"Walk": 7, "NA": 0, "Café": 2})))
    with pytest.raises(DataError, match=r"'code' is the label again.*--ignore"):
        load(path)
    check(load_series(path, ignore="code"), x)


@pytest.mark.parametrize(
    ("table", "columns"), [(WIDE, STEPS), (LONG, ["value"]), (SIDE_BY_SIDE.reset_index(), ["y"])]
)
def test_a_signal_that_float32_would_round_away_is_refused(saved, table, columns):
    with pytest.raises(DataError, match="Subtract that offset"):
        load(saved(table.assign(**(table[columns] + 1e9))))
    assert load(saved(table.assign(**(table[columns] + 1e5)))).train.x.max() > 1e5


def test_one_channel_of_a_long_table_is_not_rounded_away(saved):
    with pytest.raises(DataError, match="channel 'y' lie near"):
        load(saved(LONG.assign(value=LONG.value + 1e9 * (LONG.channel == "y"))))


def test_a_workbook_reads_like_its_csv_and_asks_which_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Notes", index=False, header=False)
        WIDE.to_excel(book, sheet_name="Gait", index=False, startrow=2, startcol=1)
    check(load_series(path))
    with pd.ExcelWriter(path, mode="a") as book:
        WIDE[:5].to_excel(book, sheet_name="Old", index=False)
    with pytest.raises(DataError, match="--sheet"):
        load_series(path)
    check(load_series(path, sheet="gait"))


def test_an_id_without_a_name_is_called_by_its_number(saved):
    table = pd.DataFrame(X.reshape(24, 3), index=np.repeat(range(12), 2)).assign(label=np.repeat(Y, 2))
    path = saved(table.to_csv(header=False))
    with pytest.raises(DataError, match="The id in column number 1 repeats"):
        load(path, ReadOptions(id_column=1))
    check(load_series(path, id_column=1, layout="long"), X.reshape(12, 2, 3).swapaxes(1, 2))


@pytest.mark.parametrize(("delimiter", "written"), [(":", ":"), ("tab", "\t"), ("space", "  ")])
def test_the_delimiter_can_be_named(saved, delimiter, written):
    check(load_series(saved(CLEAN.replace(",", written)), delimiter=delimiter))


def test_an_unknown_delimiter_names_its_option(saved):
    with pytest.raises(DataError, match="--delimiter"):
        load(saved(CLEAN.replace(",", ":")))


def test_names_with_times_are_split_into_channels_on_request(saved):
    path = saved(WIDE.set_axis(["label", "C3_0", "C3_4", "C3_8", "C4_0", "C4_4", "C4_8"], axis=1))
    assert "--split-channels" in load(path).notes[0]
    check(load_series(path, split_channels=True), X.reshape(12, 2, 3))
    with pytest.raises(DataError, match="equal steps"):
        load(saved(MONTHS), ReadOptions(split_channels=True))


def test_labels_that_differ_in_case_are_merged_aloud_or_kept_apart(saved):
    path = saved(WIDE.assign(label=[*"AAaBBb"] * 2))
    merged = load(path)
    assert merged.classes == ("A", "B")
    assert merged.notes == (
        "The labels 'a', 'b' are counted as 'A', 'B'. Pass --keep-case to keep them apart.",
    )
    assert load(path, ReadOptions(keep_case=True)).classes == ("A", "a", "B", "b")


def test_the_description_is_one_line(saved):
    assert str(load(saved(SIDE_BY_SIDE.to_csv(sep=";", decimal=","))).description) == (
        "delimiter ';', decimal ','; a row is one step; label 'label'; id 'id'; time 'time'; values 'x', 'y'"
    )


LONG_DAYS = "id,date,value,label\na,{0},1.5,u\na,{1},2.5,u\n"
SETTLED_IN_TRAINING = {
    "decimal mark": ("label;t0;t1\na;1,5;2\n", "label;t0;t1\na;1,500;2\n", [1.5, 2]),
    "day first": (
        LONG_DAYS.format("1/2/2024", "13/2/2024"),
        LONG_DAYS.format("1/3/2024", "2/2/2024"),
        [2.5, 1.5],
    ),
    "label among counts": ("0,1.5,2.5,3.2\n1,4.5,2.5,1.5\n", "1,7,2,9\n", [7, 2, 9]),
}


@pytest.mark.parametrize(("train", "later", "values"), SETTLED_IN_TRAINING.values(), ids=SETTLED_IN_TRAINING)
def test_what_training_settled_is_not_asked_again(saved, train, later, values):
    with pytest.raises(DataError):
        load(saved(later, "later.csv"))
    assert load(saved(train), test=saved(later, "later.csv")).test.x.tolist() == [[values]]


def test_a_column_that_training_did_not_have_is_no_channel(saved):
    table = SIDE_BY_SIDE.reset_index()
    data = load(saved(table), test=saved(table.assign(battery=X.ravel()[:36]), "later.csv"))
    np.testing.assert_array_equal(data.test.x, data.train.x)
    assert "later.csv: Columns left out: 'battery'." in data.notes
