from .evaluation import evaluate as evaluate
from .evaluation import predict as predict
from .evaluation import sweep as sweep
from .fitting.model import TrainedModel as TrainedModel
from .records.settings import Settings as Settings
from .run import Run as Run
from .run import train as train
