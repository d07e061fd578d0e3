"""From a name, a file or a folder to its readings."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from . import arrays
from .cases import Reading
from .errors import DataError, listed
from .formats import archive, downloads, images
from .options import ReadOptions

# In order of preference, since the archives ship one set in several formats.
SUFFIXES = (".ts", ".tsv", ".arff", ".csv", ".npz", ".xlsx", ".txt")
SPLIT = re.compile(r"(?<![a-z])(train|test|val)(?:ing|id|idation)?(?:set|data)?(?![a-z])", re.IGNORECASE)


def locate(source: str | Path, has_test: bool) -> tuple[str, list[Path] | list[Reading], list[str]]:
    """The data set's name, its training part and any test part, and notes on their choice."""
    path = Path(source).expanduser()
    if not path.exists():
        plain = re.sub(r"[-_]", "", str(source).lower())
        if plain in downloads.TORCHVISION_SETS:
            return plain, downloads.read_torchvision(plain), []
        folder = None if path.suffix or len(path.parts) > 1 else downloads.archive_folder(path.name)
        if folder is None:
            raise DataError(
                f"{source} is no file or folder, nor the name of a UCR or UEA set, cifar10, cifar100, mnist "
                "or fashion-mnist."
            )
        path = folder
    found = _parts(path) if path.is_dir() else {"train": path}
    notes = []
    if validation := found.get("val"):
        stands_in = not has_test and found.setdefault("test", validation) == validation
        notes.append(f"{validation.name} {'stands in for the test part' if stands_in else 'is not used'}.")
    parts = [found[split] for split in ("train", "test") if split in found]
    own_name = SPLIT.sub("", parts[0].stem if parts[0].is_file() else parts[0].name).strip("_-. ")
    return own_name or parts[0].resolve().parent.name, parts, notes


def read(path: Path, options: ReadOptions, labelled: bool) -> list[Reading]:
    """One part's reading; an .npz file may hold both parts."""
    suffix = path.suffix.lower()
    try:
        if path.is_dir() or suffix in images.SUFFIXES:
            return [images.read_images(path, options)]
        if suffix == ".npz":
            return arrays.read_npz(path, options, labelled)
        if suffix in (".ts", ".arff"):
            return [(archive.read_ts if suffix == ".ts" else archive.read_arff)(path, options)]
        if suffix in SUFFIXES:
            from .tables.layouts import read_table

            return [read_table(path, options, labelled)]
        raise DataError(f"Quanvo reads {', '.join(SUFFIXES)} and image files. Save it as one of those.")
    except UnicodeError as error:
        raise DataError(
            f"{path}: The text is not {options.encoding or 'UTF-8'}. Save it as UTF-8, or pass --encoding: "
            "Excel writes cp1252 for CSV in western Europe, and utf-16 for Unicode text."
        ) from error
    except (DataError, OSError) as error:
        raise DataError(f"{path}: {error}") from error


def like(first: Reading, options: ReadOptions) -> ReadOptions:
    """Options that read a test file as its training file was read."""
    cases = first.cases
    if cases.lengths is None:
        return replace(options, kind="images", image_shape=cases.x.shape[1:])
    length = cases.x.shape[2] if np.ptp(cases.lengths) == 0 else None
    return replace(options, kind="series", length=length, steps=cases.steps, channels=cases.channels)


def _parts(folder: Path) -> dict[str, Path]:
    """The "train", "test" and "val" files or subfolders, or else the folder itself."""
    sets: dict[tuple[str, str], dict[str, Path]] = {}
    for entry in sorted(folder.iterdir()):
        suffix = "" if entry.is_dir() else entry.suffix.lower()
        split = SPLIT.findall(entry.stem)
        if split and not entry.name.startswith((".", "~")) and (entry.is_dir() or suffix in SUFFIXES):
            name = SPLIT.sub("", entry.stem).strip("_-. ").lower()
            sets.setdefault((name, suffix), {})[split[-1].lower()] = entry
    trained = [key for key in sets if "train" in sets[key]]
    pairs = [key for key in trained if len(sets[key]) > 1] or trained
    entries = [entry for found in sets.values() for entry in found.values()]
    match images.visible(folder):
        case [only] if not pairs and only.is_dir() and (inner := _parts(only))["train"] != only:
            return inner
    if not pairs and any(
        len(found) > 1 and any(map(_holds_folders, found.values())) for found in sets.values()
    ):
        names = listed(entry.name for entry in entries)
        raise DataError(f"{folder} holds {names}, but no training part. Pass one of its entries.")
    if not pairs or (len(entries) == len(pairs) and all(map(_is_a_class, entries))):
        return {"train": folder}
    # Variants such as Name_eq and NameDimension1 stand beside the set itself.
    best = min(pairs, key=lambda key: (len(key[0]), (*SUFFIXES, "").index(key[1])))
    if any(not name.startswith(best[0]) for name, _ in pairs):
        names = listed(sets[key]["train"].name for key in pairs)
        raise DataError(f"{folder} holds several data sets: {names}. Pass one file, and --test for its pair.")
    tests = [entry for key in sets for split, entry in sets[key].items() if split != "train"]
    if len(sets[best]) == 1 and tests:
        raise DataError(
            f"{sets[best]['train']} and {tests[0].name} differ in name or format. Pass the first, and --test "
            "for the second."
        )
    return sets[best]


def _holds_folders(entry: Path) -> bool:
    return any(map(Path.is_dir, entry.glob("*")))


def _is_a_class(entry: Path) -> bool:
    """A folder of images beside other folders, like CIFAR-100's train."""
    return entry.is_dir() and not _holds_folders(entry) and sum(map(Path.is_dir, entry.parent.glob("*"))) > 1
