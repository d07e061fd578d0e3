from . import data as data
from . import models as models
from . import nn as nn
from ._backend import Backend as Backend
from ._errors import InvalidRequest as InvalidRequest
from ._errors import QuanvoError as QuanvoError
from .nn import set_backend as set_backend
