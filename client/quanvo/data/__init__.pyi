from .cases import Cases as Cases
from .cases import Dataset as Dataset
from .cases import as_cases as as_cases
from .errors import DataError as DataError
from .labels import class_indices as class_indices
from .loading import load as load
from .loading import load_series as load_series
from .options import ReadOptions as ReadOptions
