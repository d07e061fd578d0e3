from .evaluation import evaluate as evaluate
from .evaluation import predict as predict
from .evaluation import sweep as sweep
from .model import TrainedModel as TrainedModel
from .run import Run as Run
from .run import train as train
from .settings import Settings as Settings
