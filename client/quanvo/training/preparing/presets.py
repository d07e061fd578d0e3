"""The FQN paper's settings for its 20 data sets: Table 4, and appendix D's learning rates."""

from quanvo.training.records.settings import Settings

_FIELDS = (
    "batch_size",
    "learning_rate",
    "decay",
    "embed_kernel",
    "embed_stride",
    "dim",
    "kernel_size",
    "depth",
)
_TABLE = {
    "Chinatown": (64, 0.01, 0.85, 9, 1, 16, 3, 4),
    "SharePriceIncrease": (256, 0.01, 0.85, 15, 3, 16, 3, 3),
    "SyntheticControl": (128, 0.01, 0.85, 15, 2, 48, 3, 4),
    "PhalangesOutlinesCorrect": (256, 0.01, 0.75, 21, 2, 32, 3, 4),
    "ECG200": (32, 0.01, 0.75, 31, 4, 16, 3, 4),
    "PowerCons": (64, 0.01, 0.75, 15, 3, 32, 5, 4),
    "ToeSegmentation2": (32, 0.01, 0.75, 31, 5, 24, 5, 5),
    "DiatomSizeReduction": (32, 0.01, 0.8, 45, 4, 32, 9, 4),
    "Earthquakes": (64, 0.01, 0.75, 45, 8, 24, 7, 4),
    "InsectEPGRegularTrain": (32, 0.001, 0.75, 33, 5, 16, 9, 5),
    "StarLightCurves": (128, 0.01, 0.8, 21, 8, 32, 5, 5),
    "NerveDamage": (32, 0.001, 0.85, 41, 10, 16, 7, 6),
    "BinaryHeartbeat": (32, 0.01, 0.9, 15, 20, 8, 7, 5),
    "Epilepsy": (64, 0.01, 0.85, 25, 3, 64, 3, 5),
    "EthanolConcentration": (128, 0.01, 0.85, 45, 10, 24, 7, 7),
    "Blink": (128, 0.01, 0.85, 41, 5, 24, 5, 5),
    "SelfRegulationSCP2": (64, 0.01, 0.85, 41, 9, 32, 5, 5),
    "HandMovementDirection": (128, 0.01, 0.75, 9, 2, 8, 5, 9),
    "FingerMovements": (64, 0.01, 0.75, 5, 2, 16, 3, 4),
    "MotorImagery": (16, 0.01, 0.9, 3, 25, 16, 3, 3),
}
FQN_PRESETS = {
    name: Settings.given(preset=name, **dict(zip(_FIELDS, row, strict=True))) for name, row in _TABLE.items()
}


def fqn_preset(name: str) -> Settings | None:
    return next((preset for known, preset in FQN_PRESETS.items() if known.lower() == name.lower()), None)
