"""Reading a source, and making its parts agree on channels, classes and task."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from . import labels, sources
from .arrays import array_cases
from .cases import Cases, Dataset, Reading
from .errors import DataError, listed
from .options import Expectation, Kind, ReadOptions, Task
from .windows import Windows

Source = str | Path | Dataset | tuple[Any, Any]


def load(
    source: Source,
    options: ReadOptions | None = None,
    *,
    test: Source | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read series or images from a file, a folder, a well-known data set or arrays.

    Args:
        source: A file, a folder with a TRAIN and TEST pair, a folder for each class of images, the name of a
            UCR or UEA set, cifar10, cifar100, mnist or fashion-mnist; arrays `(x, y)`; or a `Dataset`.
        options: How to read what the file leaves open.
        test: A file, a folder, arrays or a `Dataset` with the test cases, if `source` has none.
        labelled: Whether cases without labels are an error.

    Raises:
        DataError: The data is unreadable or ambiguous. The message names the option that settles it.

    Examples:
        >>> import quanvo
        >>> dataset = quanvo.data.load("ItalyPowerDemand")
        >>> dataset.classes, dataset.train.x.shape, len(dataset.test)
        (('1', '2'), (67, 1, 24), 1029)
    """
    if isinstance(source, Dataset) and test is None:
        return source
    options = options or ReadOptions()
    like = options.like
    keep_case = like.keep_case if options.keep_case is None else options.keep_case
    options = replace(
        options, kind=like.kind or options.kind, task=like.task or options.task, keep_case=keep_case
    )
    labelled = labelled and not options.unlabelled
    name, parts, notes = _read_parts(source, test, options, labelled)
    channels = like.channels or parts[0][1].cases.channels
    for place, reading in parts:
        try:
            reading.cases = _in_channel_order(reading.cases, channels)
            _check_windows(reading.cases, options)
            _check_shape(reading.cases, parts[0][1].cases)
            if labelled and reading.cases.y is None and reading is not parts[0][1]:
                raise DataError("It has no labels, so it is no test. Pass the training part alone.")
            reading.cases = replace(reading.cases, y=_labels(reading, options, labelled))
        except DataError as error:
            raise DataError(f"{place}: {error}") from error
    task, classes = _settle_labels(parts, options, notes)
    notes += [f"{Path(place).name}: {note}" for place, reading in parts for note in _notes(reading)]
    train, *rest = (reading.cases for _, reading in parts)
    if classes and train.y is not None:
        names, counts = np.unique(train.y, return_counts=True)
        if (counts == 1).any() and counts.max() > 2:
            notes.append(
                f"Check the spelling of the classes with one training case: {listed(names[counts == 1])}."
            )
        if unseen := [name for name in classes if name not in names]:
            notes.append(f"Classes with no training case: {listed(unseen)}.")
    kind: Kind = "images" if train.lengths is None else "series"
    return Dataset(
        name, kind, task, classes, train, rest[0] if rest else None, tuple(notes), parts[0][1].description
    )


def load_series(path: str | Path, split: str | None = None, **options: Any) -> tuple[Any, np.ndarray | None]:
    """Read time series as `x[case][channel][time]`, and their labels.

    Args:
        path: Any source of series that `load` takes.
        split: "train" or "test" for one part of a pair. The default is both, training cases first.
        **options: The fields of `ReadOptions`, such as `window` and `hop` to cut a recording into cases.

    Returns:
        `x`, a float32 array (cases, channels, time), or a list of (channels, time) arrays if the lengths
            differ; and `y`, class names or float64 targets, or None with `label="none"`. Windows that
            overlap come as `Windows`, which are indexed like the array but share the recording's memory.

    Examples:
        >>> import quanvo
        >>> x, y = quanvo.data.load_series("ItalyPowerDemand", split="train")
        >>> x.shape, y.shape
        ((67, 1, 24), (67,))
    """
    data = load(path, ReadOptions(**{"kind": "series", **options}))
    parts = {name: cases for name, cases in (("train", data.train), ("test", data.test)) if cases}
    if split is not None and split.lower() not in parts:
        raise DataError(f"split must be None or one of {listed(parts)} for {path}, not {split!r}.")
    chosen = [parts[split.lower()]] if split else list(parts.values())
    if data.kind != "series":
        raise DataError(f"{path} holds images. Read it with quanvo.data.load.")
    lengths = np.concatenate([cases.lengths for cases in chosen])
    y = None if data.task is None else np.concatenate([cases.y for cases in chosen])
    if np.ptp(lengths):
        padded = (case for cases in chosen for case in cases.x)
        return [case[:, :length] for case, length in zip(padded, lengths, strict=True)], y
    x, *rest = (cases.x for cases in chosen)
    if isinstance(x, Windows) and (options.get("hop") or x.length) < x.length:
        return functools.reduce(Windows.followed_by, cast(list[Windows], rest), x), y
    return (np.concatenate([x, *rest]) if rest else np.asarray(x)), y


def _read_parts(
    source: Source, test: Source | None, options: ReadOptions, labelled: bool
) -> tuple[str, list[tuple[str, Reading]], list[str]]:
    """Return the data set's name, each part with the place that it came from, and notes."""
    found: list[Source | Reading]
    if isinstance(source, Dataset):
        found = [
            Reading(cases, source.task, description=source.description, declared=source.classes)
            for cases in (source.train, source.test)
            if cases
        ]
        name, notes = source.name, list(source.notes)
    elif isinstance(source, tuple):
        name, found, notes = "arrays", [source], []
    else:
        name, located, notes = sources.locate(source, test is not None)
        found = [*located]
    parts: list[tuple[str, Reading]] = []
    for part in found if test is None else [*found, test]:
        if parts:
            like = _like(parts[0][1])
            options = replace(options, kind=like.kind, like=like)
        if isinstance(part, str | Path):
            readings = sources.read(Path(part).expanduser(), options, labelled)
            parts += [(str(part), reading) for reading in readings]
        elif isinstance(part, Dataset):
            parts.append((part.name, Reading(part.test or part.train, part.task)))
        elif isinstance(part, tuple):
            parts.append(("test" if parts else name, Reading(array_cases(part[0], part[1], options))))
        else:
            parts.append((name, part))
    if len(parts) > 2:
        raise DataError(f"{name} and its test data come to {len(parts)} parts. Give the test cases once.")
    return name, parts, notes


def _like(train: Reading) -> Expectation:
    """Say what the training part is like, for reading its test part."""
    cases = train.cases
    if cases.lengths is None:
        return Expectation("images", image_shape=cases.x.shape[1:], table=train.description)
    length = cases.x.shape[2] if np.ptp(cases.lengths) == 0 else None
    steps = train.description.step_names if train.description else None
    return Expectation("series", length=length, channels=cases.channels, steps=steps, table=train.description)


def _check_windows(cases: Cases, options: ReadOptions) -> None:
    if (options.window or options.hop) and not isinstance(cases.x, Windows):
        raise DataError(
            "--window cuts a table or ARFF file that has a row for each step, and --hop needs --window."
        )


def _in_channel_order(cases: Cases, wanted: tuple[str, ...] | None) -> Cases:
    if not wanted or not cases.channels or cases.channels == tuple(wanted):
        return cases
    own = [labels.key(name) for name in cases.channels]
    if sorted(own) != sorted(map(labels.key, wanted)):
        raise DataError(f"Its channels are {listed(cases.channels)}, but training had {listed(wanted)}.")
    order = [own.index(labels.key(name)) for name in wanted]
    x = cases.x
    x = replace(x, signal=x.signal[order]) if isinstance(x, Windows) else np.ascontiguousarray(x[:, order])
    return replace(cases, x=x, channels=tuple(wanted))


def _check_shape(cases: Cases, train: Cases) -> None:
    fixed = slice(1, None if train.lengths is None else -1)
    if cases.x.shape[fixed] != train.x.shape[fixed]:
        raise DataError(f"Its cases have shape {cases.x.shape[1:]}, but training has {train.x.shape[1:]}.")
    if cases.x.dtype != train.x.dtype and not (
        _on_the_scale_of_bytes(cases) and _on_the_scale_of_bytes(train)
    ):
        raise DataError(f"Its pixels are {cases.x.dtype}, but those for training are {train.x.dtype}.")


def _on_the_scale_of_bytes(images: Cases) -> bool:
    """Tell whether pixels run from 0 to 255, as those of 16-bit files are made to."""
    return images.x.dtype == np.uint8 or bool(np.min(images.x) >= 0 and np.max(images.x) > 16)


def _labels(reading: Reading, options: ReadOptions, required: bool) -> np.ndarray | None:
    """Return the labels as text, or `None` if they are not all there and not required."""
    if reading.cases.y is None or options.unlabelled:
        if required:
            raise DataError(
                "It has no labels. Images take theirs from a folder for each class."
                if reading.cases.lengths is None
                else "It has no labels. Name them with --label, or pass --label none to read it without."
            )
        return None
    y = reading.cases.y.astype(str)
    absent = np.isin(y, [label for label in set(y.tolist()) if labels.key(label) in labels.NO_LABEL])
    if absent.any() and required:
        raise DataError(
            f"There is no label for {reading.place(int(absent.argmax()))}. Add it, or remove the case."
        )
    return None if absent.any() else y


def _settle_labels(
    parts: list[tuple[str, Reading]], options: ReadOptions, notes: list[str]
) -> tuple[Task | None, tuple[str, ...]]:
    """Turn every part's labels into targets, or into class names in one spelling."""
    known = [(place, reading, y) for place, reading in parts if (y := reading.cases.y) is not None]
    if not known:
        return None, ()
    written = np.concatenate([y for *_, y in known])
    task = options.task or known[0][1].task or labels.infer_task(written)
    declared_apart = any(labels.differ_in_case(reading.declared) for _, reading in parts)
    keep_case = declared_apart if options.keep_case is None else options.keep_case
    classes, merged = labels.class_names(written, keep_case) if task == "classification" else ((), [])
    notes += merged
    for place, reading, y in known:
        if classes:
            settled = np.array(classes)[labels.class_indices(y, classes)]
        else:
            settled = np.array(
                [float(text) if labels.NUMBER.fullmatch(text.strip()) else np.nan for text in y]
            )
            if (bad := ~np.isfinite(settled)).any():
                case = int(bad.argmax())
                raise DataError(
                    f"{place}: The target {listed([y[case]])} of {reading.place(case)} is no number."
                )
        reading.cases = replace(reading.cases, y=settled)
    return task, classes


def _notes(reading: Reading) -> list[str]:
    cases, notes = reading.cases, list(reading.notes)
    if cases.lengths is not None:
        if np.ptp(cases.lengths):
            notes.append(f"The series have {cases.lengths.min()} to {cases.lengths.max()} steps.")
        if cases.filled:
            notes.append(f"Missing values filled in by interpolation: {cases.filled}.")
        if empty := np.isnan(cases.x[:, :, 0]).any(axis=1).sum():
            notes.append(f"Series in which a whole channel is missing: {empty}.")
    return notes
