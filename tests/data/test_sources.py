import struct

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from quanvo.data import DataError, ReadOptions, as_cases, class_indices, load, load_series

TS = "@problemName x\n@classLabel true Banana up\n@data\n"
ARFF = "@relation x\n@attribute a1 numeric\n@attribute a2 numeric\n"
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 16, 16, 3), dtype=np.uint8)


def read(folder, name, text, **options):
    (folder / name).write_text(text, encoding="utf-8")
    x, y = load_series(folder / name, **options)
    return [case.tolist() for case in x], y if y is None else y.tolist()


def with_images(folder, names, pixels=PIXELS):
    for image, name in zip(pixels, names, strict=False):
        (folder / name).parent.mkdir(parents=True)
        Image.fromarray(image).save(folder / f"{name}.png")
    return folder


def test_archive_sets_load_by_name_with_their_task_and_lengths():
    motions, vowels, covid = load("basicmotions"), load("JapaneseVowels"), load("Covid3Month")
    assert (motions.name, motions.classes[0], motions.test.x.shape) == (
        "BasicMotions",
        "Badminton",
        (40, 6, 100),
    )
    assert (vowels.train.lengths.min(), vowels.train.lengths.max()) == (7, 26)
    assert (covid.task, covid.train.y.dtype) == ("regression", np.float64)
    assert [len(load_series("GunPoint", split)[1]) for split in (None, "train", "test")] == [200, 50, 150]
    with pytest.raises(DataError, match="no file or folder"):
        load("NoSuchSet")


def test_a_set_is_downloaded_once_and_a_failed_download_leaves_nothing(tmp_path, monkeypatch):
    def fetch(name, split, extract_path):
        (folder := tmp_path / extract_path / name).mkdir()
        for part in parts.pop(0):
            (folder / f"{name}_{part}.ts").write_text(TS + "1,2:up\n")
        if parts:
            raise ValueError("the connection broke")

    parts = [["TRAIN"], ["TRAIN", "TEST"]]
    monkeypatch.setenv("QUANVO_DATA_DIR", str(tmp_path))
    monkeypatch.setattr("aeon.datasets.load_classification", fetch)
    with pytest.raises(DataError, match="could not be downloaded"):
        load("Chinatown")
    assert not any(tmp_path.iterdir())
    assert len(load("Chinatown").test) == len(load("chinatown").test) == 1


def test_ts_files_keep_their_labels_signs_and_lengths(tmp_path):
    expected = [[[1, -2, -5]], [[4, 5]]], ["Banana", "up"]
    assert read(tmp_path, "a.ts", "\ufeff" + TS + "1,?,-5:Banana\n\n# end\n4,5: up\n\n") == expected
    stamped = "(0,1),(1,-2),(2,-5):Banana\n(2024-01-01 10:00,4),(2024-01-01 11:00,5):up\n"
    assert read(tmp_path, "a.ts", "@timeStamps true\n" + TS + stamped) == expected
    with pytest.raises(DataError, match="Line 5 does not end in"):
        read(tmp_path, "a.ts", TS + "1,2:up\n3,4")


def test_arff_files_hold_classes_targets_channels_or_no_labels(tmp_path):
    quoted = ARFF + "@attribute kind {'a, b',c}\n@data\n1,2,'a, b'\n% note\n3,4,c\n"
    assert read(tmp_path, "a.arff", quoted) == ([[[1, 2]], [[3, 4]]], ["a, b", "c"])
    assert read(tmp_path, "a.arff", ARFF + "@attribute y numeric\n@data\n1,2,3\n") == ([[[1, 2]]], [3.0])
    assert read(tmp_path, "a.arff", ARFF + "@data\n1,2\n", label="none") == ([[[1, 2]]], None)
    relational = ARFF.replace("x\n", "x\n@attribute r relational\n") + "@end r\n@attribute kind {c}\n@data\n"
    assert read(tmp_path, "a.arff", relational + "'1,2\\n3,4',c\n") == ([[[1, 2], [3, 4]]], ["c"])
    with pytest.raises(DataError, match="1 values, but the header declares 2"):
        read(tmp_path, "a.arff", quoted + "5,c\n")


def test_a_folders_pair_shares_its_classes(tmp_path):
    (tmp_path / "Gait_TRAIN.csv").write_text("label,t0,t1\nRun,1,2\nRun,2,2\nWalk,3,4\n")
    (tmp_path / "Gait_TEST.csv").write_text("label,t0,t1\nrun ,5,6\n")
    data = load(tmp_path)
    assert (data.name, data.classes, data.test.y.tolist()) == ("Gait", ("Run", "Walk"), ["Run"])
    for split in ("train", "test"):
        (tmp_path / f"other_{split}.csv").touch()
    with pytest.raises(DataError, match="several data sets"):
        load(tmp_path)


def test_npz_files_hold_series_or_images(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, X_train=np.ones((2, 5)), y_train=[[0, 1], [1, 0]], X_test=np.ones((1, 5)), y_test=[1])
    assert load_series(path)[1].tolist() == ["1", "0", "1"]
    np.savez(path, x=PIXELS, y=[0, 1, 1, 0], classes=["dog", "cat"])
    data = load(path)
    assert (data.kind, data.train.y[0]) == ("images", "dog")
    np.testing.assert_array_equal(data.train.x, PIXELS.transpose(0, 3, 1, 2))
    np.savez(path, x=np.ones((2, 50, 3)), y=[0, 1])
    with pytest.raises(DataError, match="--channels-last"):
        load(path)
    assert load_series(path, channels_last=True)[0].shape == (2, 3, 50)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_an_npz_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones((1, 5)), y=np.array([Trap(tmp_path / "ran")]))
    with pytest.raises(DataError, match="Pickled"):
        load(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.npz", "a.xlsx", "a.png", "a.ts", "a.arff", "a.csv", "a.parquet"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04\xff\x00 cut short")
    with pytest.raises(DataError, match=name):
        load(tmp_path / name)


def test_a_folder_per_class_gives_images(tmp_path):
    with_images(tmp_path, ["train/cat/a", "train/dog/b", "test/Cat/c", "test/dog/d"])
    (tmp_path / "train/cat/.DS_Store").touch()
    data = load(tmp_path)
    np.testing.assert_array_equal(data.train.x, PIXELS[:2].transpose(0, 3, 1, 2))
    assert (data.classes, data.test.y.tolist(), data.test.ids[0]) == (
        ("cat", "dog"),
        ["cat", "dog"],
        "Cat/c.png",
    )

    Image.fromarray(np.full((20, 30), 0x8000, np.uint16)).save(tmp_path / "train/dog/grey.png")
    with pytest.raises(DataError, match="--image-size"):
        load(tmp_path)
    resized = load(tmp_path, ReadOptions(image_size=8))
    assert resized.test.x.shape == (2, 3, 8, 8)
    assert (resized.train.x[2] == 128).all()
    assert load(tmp_path / "test/dog", labelled=False).train.y is None


@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        (["bus/a", "train/b"], ["bus", "train"], None),
        (["train/cat/a", "train/dog/b", "val/dog/c"], ["cat", "dog"], ["dog"]),
        (["train/cat/a", "train/dog/b", "valid/dog/c", "test/cat/d"], ["cat", "dog"], ["cat"]),
        (["train/cat/a", "train/dog/b", "test/dog/rex/c", "test/dog/bo/d"], ["cat", "dog"], ["dog", "dog"]),
        (["bad_test/x/a", "good_test/y/b"], ["bad_test", "good_test"], None),
        (["TrainSet/cat/a", "TrainSet/dog/b", "TestSet/dog/c"], ["cat", "dog"], ["dog"]),
        (
            ["zip/a_train/a_train/cat/a", "zip/a_train/a_train/dog/b", "zip/a_test/a_test/dog/c"],
            ["cat", "dog"],
            ["dog"],
        ),
    ],
)
def test_folders_named_train_or_val_are_told_from_classes(tmp_path, names, train, test):
    data = load(with_images(tmp_path, names))
    assert (data.train.y.tolist(), data.test and data.test.y.tolist()) == (train, test)


def test_val_gives_way_to_a_named_test_and_is_never_a_class(tmp_path):
    with_images(tmp_path, ["set/train/cat/a", "set/train/dog/b", "set/val/dog/c", "other/cat/d"])
    assert load(tmp_path / "set").notes == ("val stands in for the test part.",)
    assert load(tmp_path / "set", test=tmp_path / "other").test.y.tolist() == ["cat"]
    (tmp_path / "set/train").rename(tmp_path / "set/test")
    with pytest.raises(DataError, match="no training part"):
        load(tmp_path / "set")


def test_16_bit_images_keep_their_low_bits(tmp_path):
    dark = PIXELS[:2, ..., 0].astype(np.uint16)
    np.testing.assert_array_equal(load(with_images(tmp_path, ["a/x", "b/y"], dark)).train.x[:, 0], dark / 256)


def test_a_16_bit_pgm_reads_like_a_png(tmp_path):
    dark = PIXELS[0, ..., 0].astype(np.uint16)
    Image.fromarray(dark).save(tmp_path / "dark.pgm")
    np.testing.assert_array_equal(load(tmp_path / "dark.pgm", labelled=False).train.x[0, 0], dark / 256)


@pytest.mark.parametrize(("train", "test"), [("TrainImages", "TestImages"), ("trainval", "test")])
def test_the_parts_of_a_set_are_never_its_classes(tmp_path, train, test):
    with_images(tmp_path, [f"{part}/{kind}/a" for part in (train, test) for kind in ("cat", "dog")])
    with pytest.raises(DataError, match=f"Pass {train}, and --test for {test}"):
        load(tmp_path)
    assert load(tmp_path / train, test=tmp_path / test).classes == ("cat", "dog")


def test_a_drawing_on_a_transparent_ground_stays_visible(tmp_path):
    Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 255]]], np.uint8)).save(tmp_path / "ink.png")
    assert load(tmp_path / "ink.png", labelled=False).train.x[0, 0].tolist() == [[255, 0]]


def test_torchvision_sets_load_by_name(tmp_path, monkeypatch):
    monkeypatch.setenv("QUANVO_DATA_DIR", str(tmp_path))
    (raw := tmp_path / "FashionMNIST/raw").mkdir(parents=True)
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(
            struct.pack(">4i", 2051, 4, 16, 16) + PIXELS[..., 0].tobytes()
        )
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i4b", 2049, 4, 1, 1, 8, 8))
    data = load("Fashion-MNIST")
    assert (data.classes, data.test.x.shape) == (("Bag", "Trouser"), (4, 1, 16, 16))


def test_arrays_in_memory_follow_the_same_rule_and_stay_unchanged():
    x = [np.array([[1, np.nan, 3], [np.nan] * 3], np.float32), np.array([[4], [5]])]
    cases = as_cases(x)
    np.testing.assert_array_equal(cases.x, [[[1, 2, 3], [np.nan] * 3], [[4, 0, 0], [5, 0, 0]]])
    assert cases.lengths.tolist() == [3, 1]
    assert np.isnan(x[0][0, 1])


@pytest.mark.parametrize("form", [np.array, list])
def test_arrays_whose_signal_float32_would_round_away_are_refused(form):
    wave = np.sin(np.arange(40).reshape(2, 2, 10))
    with pytest.raises(DataError, match=r"channel 2 lie near 1e\+09"):
        as_cases(form(wave + np.array([[0], [1e9]])))
    assert as_cases(form(0 * wave + 1e9)).x.min() == 1e9
    assert np.ptp(as_cases(form(wave.round() + 2e6)).x) == 2
    assert as_cases(pd.DataFrame(np.full((2, 2), 1e5), columns=["t0", "t1"])).x.shape == (2, 1, 2)


def test_labels_map_to_a_saved_models_classes():
    assert class_indices(["b ", "1.0", "B"], ["1", "B"]).tolist() == [1, 0, 1]
    with pytest.raises(DataError, match="'c' are not among"):
        class_indices(["c"], ["a", "b"])


def test_arrays_and_data_sets_in_memory_take_test_cases_from_anywhere(tmp_path):
    x, y = np.arange(12.0).reshape(4, 3), pd.Series(["up", "down"] * 2)
    (tmp_path / "test.csv").write_text("label,t0,t1,t2\nUP,1,2,3\n")
    for source in ((x, y), load((x, y))):
        for test in (tmp_path / "test.csv", ([[1, 2, 3]], ["up"]), load(tmp_path / "test.csv")):
            data = load(source, test=test)
            assert (data.test.x.tolist(), data.test.y.tolist()) == ([[[1, 2, 3]]], ["up"])
        with pytest.raises(DataError, match=r"absent\.csv"):
            load(source, test=tmp_path / "absent.csv")
    assert load(([[1, 2], [3]], [0.5, 1.5])).train.lengths.tolist() == [2, 1]
    assert load((PIXELS, np.eye(4))).kind == "images"


def test_declared_classes_never_merge(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.ones((4, 5)), y=range(4), classes=[*"AaBb"])
    assert load(tmp_path / "a.npz").train.y.tolist() == [*"AaBb"]
    assert read(tmp_path, "a.ts", "@classLabel true A a\n@data\n1,2:a\n3,4:A\n")[1] == ["a", "A"]
    assert read(tmp_path, "a.arff", ARFF + "@attribute y {A, a}\n@data\n1,2,a\n3,4,A\n")[1] == ["a", "A"]
    assert load(with_images(tmp_path / "letters", ["A/x", "a/y"])).classes == ("A", "a")
    assert class_indices(["a", "A"], ["A", "a"]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("records", "message"),
    [("1,x:up", "Line 4 .* no number"), ("1,2:3:up", "line 4 differ in length"), ("", "no series")],
)
def test_a_fault_in_a_ts_file_is_named(tmp_path, records, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, "a.ts", TS + records)
