"""From a name, a file or a folder to its readings."""

import re
from pathlib import Path

from . import arrays
from .cases import Reading
from .errors import DataError, listed
from .formats import archive, downloads, images
from .options import ReadOptions

# In order of preference, since the archives ship one set in several formats.
SUFFIXES = (".ts", ".tsv", ".arff", ".csv", ".npz", ".xlsx", ".txt")
SPLIT = re.compile(r"(?<![a-z])(train|test|val)(?:ing|id|idation)?(?:set|data)?(?![a-z])", re.IGNORECASE)


def locate(source: str | Path, has_test: bool) -> tuple[str, list[Path] | list[Reading], list[str]]:
    """Find the data set's name, its training part and any test part, with notes on their choice."""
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
    """Read one part. An .npz file may hold both parts."""
    suffix = path.suffix.lower()
    try:
        if path.is_dir() or suffix in images.SUFFIXES:
            return [images.read_images(path, options)]
        if suffix == ".npz":
            return arrays.read_npz(path, options, labelled)
        if suffix == ".ts":
            return [archive.read_ts(path, options)]
        if suffix == ".arff":
            return [archive.read_arff(path, options, labelled)]
        if suffix in SUFFIXES:
            from .tables import read_table  # pandas is slow to import

            return [read_table(path, options, labelled)]
        raise DataError(f"Quanvo reads {', '.join(SUFFIXES)} and image files. Save it as one of those.")
    except UnicodeError as error:
        raise DataError(
            f"{path}: The text is not {options.encoding or 'UTF-8'}. Save it as UTF-8, or pass --encoding: "
            "Excel writes cp1252 for CSV in western Europe, and utf-16 for Unicode text."
        ) from error
    except (DataError, OSError) as error:
        raise DataError(f"{path}: {error}") from error


def _parts(folder: Path) -> dict[str, Path]:
    """Find the "train", "test" and "val" files or subfolders. Without them, the folder itself is the data."""
    sets = _named_parts(folder)
    trained = {key: parts for key, parts in sets.items() if "train" in parts}
    if not trained:
        return _without_training_part(folder, list(sets.values()))
    entries = [entry for parts in sets.values() for entry in parts.values()]
    if len(entries) == len(trained) and all(map(_is_a_class, entries)):
        return {"train": folder}
    candidates = [key for key in trained if len(trained[key]) > 1] or list(trained)
    # Variants such as Name_eq and NameDimension1 stand beside the set itself, whose name is the shortest.
    best = min(candidates, key=lambda key: (len(key[0]), (*SUFFIXES, "").index(key[1])))
    if any(not name.startswith(best[0]) for name, _ in candidates):
        names = listed(sets[key]["train"].name for key in candidates)
        raise DataError(f"{folder} holds several data sets: {names}. Pass one file, and --test for its pair.")
    tests = [entry for parts in sets.values() for split, entry in parts.items() if split != "train"]
    if len(sets[best]) == 1 and tests:
        raise DataError(
            f"{sets[best]['train']} and {tests[0].name} differ in name or format. Pass the first, and --test "
            "for the second."
        )
    return sets[best]


def _named_parts(folder: Path) -> dict[tuple[str, str], dict[str, Path]]:
    """Group the entries that are named as parts by the rest of their name and by their suffix."""
    sets: dict[tuple[str, str], dict[str, Path]] = {}
    for entry in sorted(folder.iterdir()):
        suffix = "" if entry.is_dir() else entry.suffix.lower()
        split = SPLIT.findall(entry.stem)
        if split and not entry.name.startswith((".", "~")) and (entry.is_dir() or suffix in SUFFIXES):
            name = SPLIT.sub("", entry.stem).strip("_-. ").lower()
            sets.setdefault((name, suffix), {})[split[-1].lower()] = entry
    return sets


def _without_training_part(folder: Path, sets: list[dict[str, Path]]) -> dict[str, Path]:
    """Look inside an only subfolder, and refuse to take "test" and "val" for classes."""
    match images.visible(folder):
        case [only] if only.is_dir() and (inner := _parts(only))["train"] != only:
            return inner
    if any(len(parts) > 1 and any(map(_holds_folders, parts.values())) for parts in sets):
        names = listed(entry.name for parts in sets for entry in parts.values())
        raise DataError(f"{folder} holds {names}, but no training part. Pass one of its entries.")
    return {"train": folder}


def _holds_folders(entry: Path) -> bool:
    return any(map(Path.is_dir, entry.glob("*")))


def _is_a_class(entry: Path) -> bool:
    """Tell whether this is a folder of images beside other folders, like CIFAR-100's class "train"."""
    return entry.is_dir() and not _holds_folders(entry) and sum(map(Path.is_dir, entry.parent.glob("*"))) > 1
