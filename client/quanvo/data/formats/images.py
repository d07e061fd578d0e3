"""Images from files, and from a folder per class."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..cases import Cases, Reading
from ..errors import DataError, listed
from ..options import ReadOptions

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
MAX_BYTES = 2**33


def read_images(path: Path, options: ReadOptions) -> Reading:
    """Read one image, a folder of unlabelled images, or a folder with a subfolder for each class."""
    root = _unwrapped(path) if path.is_dir() else path.parent
    files = _visible_files(root) if path.is_dir() else [path]
    names = [file.relative_to(root) for file in files if file.suffix.lower() in SUFFIXES]
    if not names:
        raise DataError("The folder holds neither a TRAIN and TEST pair nor images. Pass one of its files.")
    notes = [f"Skipped {len(files) - len(names)} files that are not images."] * (len(files) > len(names))
    loose = [name for name in names if len(name.parts) == 1]
    if 0 < len(loose) < len(names):
        raise DataError(f"{loose[0]} is in no class's folder. Move it into one, or out of the way.")
    if nested := [name for name in names if len(name.parts) > 2]:
        _refuse_parts_as_classes(sorted({name.parts[0] for name in nested}))
        notes.append(f"The top folders are the classes, so {nested[0]} is in {listed(nested[0].parts[:1])}.")
    files = [root / name for name in names]
    x = _pixels(files, options.like.image_shape or _common_shape(files, options.image_size))
    y = None if loose else np.array([name.parts[0] for name in names])
    cases = Cases(x, y, ids=np.array([name.as_posix() for name in names]))
    return Reading(cases, "classification", notes, declared=() if y is None else np.unique(y).tolist())


def _refuse_parts_as_classes(folders: list[str]) -> None:
    train = [name for name in folders if "train" in name.lower()]
    rest = [name for name in folders if name not in train]
    if train and rest and all(re.search("test|val", name, re.IGNORECASE) for name in rest):
        raise DataError(
            f"{listed(folders)} look like parts of the data, not classes. Pass {train[0]}, and --test for "
            f"{rest[0]}."
        )


def _unwrapped(folder: Path) -> Path:
    """Step into a folder of the same name, which unzipping often adds."""
    inner = folder / folder.name
    return inner if visible(folder) == [inner] and inner.is_dir() else folder


def visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))


def _visible_files(folder: Path) -> list[Path]:
    return [
        file for entry in visible(folder) for file in (_visible_files(entry) if entry.is_dir() else [entry])
    ]


def _pixels(files: list[Path], shape: tuple[int, ...]) -> np.ndarray:
    _check_room((len(files), *shape), 1)
    x = np.empty((len(files), *shape), dtype=np.uint8)
    for index, file in enumerate(files):
        pixels = _decoded(file, shape)
        if pixels.itemsize > x.itemsize:
            _check_room(x.shape, pixels.itemsize)
            x = x.astype(pixels.dtype)
        x[index] = pixels
    return x


def _check_room(shape: tuple[int, ...], value_bytes: int) -> None:
    if value_bytes * math.prod(shape) > MAX_BYTES:
        raise DataError(
            f"{shape[0]} images of shape {shape[1:]} take over 8 GiB. Pass a smaller --image-size."
        )


def _common_shape(files: list[Path], size: int | None) -> tuple[int, ...]:
    sizes: dict[tuple[int, int], Path] = {}
    channels = 1
    for file in files:
        with _opened(file) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            sizes.setdefault(image.size if turned else (image.height, image.width), file)
            channels = channels if Image.getmodebase(image.mode) == "L" else 3
    if size is None and len(sizes) > 1:
        examples = " and ".join(f"{file} is {w}×{h}" for (h, w), file in list(sizes.items())[:2])
        raise DataError(f"The images differ in size: {examples}. Pass --image-size, such as --image-size 32.")
    return (channels, size, size) if size else (channels, *next(iter(sizes)))


def _decoded(file: Path, shape: tuple[int, ...]) -> np.ndarray:
    channels, height, width = shape
    with _opened(file) as stored:
        image = ImageOps.exif_transpose(stored)
        has_16_bits = image.mode.startswith("I;16") or (stored.format, image.mode) == ("PPM", "I")
        if image.mode in ("I", "F") and not has_16_bits:
            raise DataError(f"{file} has 32-bit pixels, whose range is unknown. Save the images as .npz.")
        if has_16_bits:  # a camera may use only the low bits, so all are kept
            image = Image.fromarray(np.asarray(image, np.float32) / 256)
        else:
            # A drawing may be black all over, but for its alpha.
            if image.has_transparency_data and channels != 4:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert({1: "L", 4: "RGBA"}.get(channels, "RGB"))
        if image.size != (width, height):
            image = ImageOps.fit(image, (width, height))
    pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return pixels.clip(0, 256) if image.mode == "F" else pixels  # resizing overshoots at edges


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"{file} cannot be read as an image: {error}") from error
