"""Series and images from arrays, in memory or in NumPy's .npz files."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .cases import Cases, Reading, as_cases
from .description import Description, Dialect
from .errors import DataError, listed, missing_label
from .options import ReadOptions
from .windows import Windows

VALUES = ("x", "data", "images", "series")
LABELS = ("y", "labels", "label", "targets", "target")


def array_cases(x: Any, y: Any, options: ReadOptions) -> Cases:
    """Turn arrays into series or images, by their shape. `y` may be one-hot, or `None`."""
    if isinstance(x, Windows):  # as an array, a random split would put overlapping ones in training and test
        cases = Cases(x, lengths=np.full(len(x), x.length))
    elif isinstance(x, Sequence) and len({np.shape(case) for case in x}) > 1:
        cases = as_cases([np.transpose(case) for case in x] if options.channels_last else x)
    elif (x := np.asarray(x)).dtype.kind not in "biufO":
        raise DataError(f"x must hold real numbers, but its type is {x.dtype}.")
    else:
        cases = as_images(x, options) if _holds_images(x, options) else _series(x, options)
    if y is None:
        return cases
    y = np.asarray(y)
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    if y.shape not in ((len(x),), (len(x), 1)):
        raise DataError(f"x has {len(x)} cases, so y must have shape ({len(x)},), not {y.shape}.")
    return replace(cases, y=y.reshape(-1))


def read_npz(path: Path, options: ReadOptions, labelled: bool) -> list[Reading]:
    """Return one reading, or two if the file has training and test arrays."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            readings = [_split(arrays, split, options, labelled) for split in ("", "train", "test")]
            names = arrays.files
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"This is not a whole .npz file: {error}.") from error
    whole, train, test = readings
    if found := [reading for reading in (train or whole, test) if reading]:
        if unused := [name for name in names if "val" in name.lower().split("_")]:
            found[0].notes.append(f"Arrays left out: {listed(unused)}.")
        return found
    raise DataError(
        f"Its arrays are {listed(names)}. Name them x and y, or x_train, y_train, x_test, y_test."
    )


def _split(arrays: np.lib.npyio.NpzFile, split: str, options: ReadOptions, labelled: bool) -> Reading | None:
    x = _array(arrays, VALUES, split)
    if x is None:
        return None
    saved = options.like.table or Description()
    chosen = [saved.dialect.name(column) for column in saved.having("label") if column in saved.chosen]
    label = next(filter(None, chosen), None) if options.label is None else options.label
    y = _array(arrays, LABELS if label is None else (str(label).lower(),), split)
    if y is None and options.label is not None and not options.unlabelled:
        raise DataError(f"--label {options.label} is not among its arrays {listed(arrays.files)}.")
    if y is None and label is not None and labelled:
        raise missing_label(str(label))
    cases = array_cases(x, y, options)
    if (y := cases.y) is None:
        return Reading(cases)
    classes = _array(arrays, ("classes", "class_names"), "")
    if classes is not None and y.dtype.kind in "iuf" and not np.isin(y, classes).all():
        if not np.isin(y, np.arange(classes.size)).all():
            raise DataError(f"y must count from 0 to {classes.size - 1}, one number for each of `classes`.")
        y = classes.reshape(-1)[y.astype(int)]
    reading = Reading(replace(cases, y=y))
    if label is not None:
        reading.description = Description(Dialect(names=(str(label),)), roles={0: "label"}, chosen=(0,))
    if classes is not None:
        reading.task, reading.declared = "classification", classes.astype(str).reshape(-1).tolist()
    return reading


def _array(arrays: np.lib.npyio.NpzFile, words: tuple[str, ...], split: str) -> np.ndarray | None:
    stored = {name.lower(): name for name in arrays.files}
    wanted = (name.strip("_") for word in words for name in (f"{word}_{split}", f"{split}_{word}"))
    name = next((stored[name] for name in wanted if name in stored), None)
    try:
        return None if name is None else np.asarray(arrays[name])
    except ValueError as error:
        raise DataError(
            f"{name} cannot be read ({error}). Pickled arrays can run code, so they are never loaded: save "
            "labels with .astype(str), and pad unequal series with NaN."
        ) from error


def _holds_images(x: np.ndarray, options: ReadOptions) -> bool:
    if options.kind or x.ndim != 3:
        return options.kind == "images" or x.ndim == 4
    if x.shape[1] != x.shape[2] or x.shape[1] < 16:
        return False
    if x.dtype == np.uint8:
        return True
    raise DataError(f"x of shape {x.shape} could be either. Pass --kind series or --kind images.")


def _series(x: np.ndarray, options: ReadOptions) -> Cases:
    if x.ndim == 3 and options.channels_last is None and x.shape[1] > x.shape[2] != options.like.length:
        raise DataError(
            f"x of shape {x.shape} would be {x.shape[1]} channels of {x.shape[2]} steps. Pass "
            "--channels-last if it is (cases, time, channels), or else --no-channels-last."
        )
    return as_cases(x.swapaxes(1, 2) if options.channels_last and x.ndim == 3 else x)


def as_images(x: np.ndarray, options: ReadOptions) -> Cases:
    if x.ndim not in (3, 4) or not x.size:
        raise DataError(f"Expected images of shape (cases, height, width, channels), but got {x.shape}.")
    if x.ndim == 3:
        x = x[:, None]
    elif x.shape[3] < x.shape[1] if options.channels_last is None else options.channels_last:
        x = x.transpose(0, 3, 1, 2)
    x = np.ascontiguousarray(x, dtype=np.uint8 if x.dtype == np.uint8 else np.float32)
    if x.dtype != np.uint8 and (bad := ~np.isfinite(x).all(axis=(1, 2, 3))).any():
        raise DataError(f"Image {bad.argmax() + 1} has a pixel that is NaN or infinite.")
    return Cases(x)
