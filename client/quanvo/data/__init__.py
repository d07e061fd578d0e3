"""Time series and images from the files that people have."""

from .cases import Cases, Dataset, as_cases
from .errors import DataError
from .labels import class_indices
from .loading import load, load_series
from .options import ReadOptions

__all__ = ["Cases", "DataError", "Dataset", "ReadOptions", "as_cases", "class_indices", "load", "load_series"]
