import pytest
import torch

import quanvo
from quanvo.models import FCN, FQN
from quanvo.training.preparing.defaults import choose_settings
from quanvo.training.preparing.presets import FQN_PRESETS
from quanvo.training.records.settings import Settings

# Channels, classes and the paper's count of parameters. It prints other counts for PowerCons and Earthquakes,
# which do not fit their own rows.
PRINTED = {
    "Chinatown": (1, 2, 856),
    "SharePriceIncrease": (1, 2, 908),
    "SyntheticControl": (1, 6, 2988),
    "PhalangesOutlinesCorrect": (1, 2, 2576),
    "ECG200": (1, 2, 1808),
    "ToeSegmentation2": (1, 2, 3200),
    "DiatomSizeReduction": (1, 4, 6098),
    "InsectEPGRegularTrain": (1, 3, 2796),
    "StarLightCurves": (1, 3, 3400),
    "NerveDamage": (1, 3, 3440),
    "BinaryHeartbeat": (1, 2, 1166),
    "Epilepsy": (3, 4, 6072),
    "EthanolConcentration": (3, 4, 4858),
    "Blink": (4, 2, 3618),
    "SelfRegulationSCP2": (7, 2, 4882),
    "HandMovementDirection": (10, 4, 1488),
    "FingerMovements": (28, 2, 728),
    "MotorImagery": (64, 2, 524),
}


@pytest.mark.parametrize("name", PRINTED)
def test_the_presets_have_the_papers_parameters(name):
    channels, classes, parameters = PRINTED[name]
    shape = {
        key: getattr(FQN_PRESETS[name], key)
        for key in ("dim", "depth", "embed_kernel", "embed_stride", "kernel_size")
    }
    model = FQN(channels, classes, **shape, recipe="paper")
    assert sum(weight.numel() for weight in model.parameters()) == parameters


@pytest.mark.parametrize("network", [FQN, FCN])
@pytest.mark.parametrize(("recipe", "groups"), [("paper", 1), ("robust", 1), ("robust", 2)])
@pytest.mark.parametrize(("embed_kernel", "embed_stride"), [(5, 1), (4, 4)])
def test_padding_changes_no_output(network, recipe, groups, embed_kernel, embed_stride):
    torch.manual_seed(0)
    model = network(2, 3, 4, 2, embed_kernel, embed_stride, recipe=recipe, groups=groups)
    x, lengths = torch.randn(3, 2, 40), torch.tensor([40, 31, model.geometry.shortest])
    longer = torch.cat([x, torch.full((3, 2, 9), torch.nan)], -1)
    torch.testing.assert_close(model(longer, lengths), model(x, lengths), atol=1e-4, rtol=0)
    model.eval()
    alone = torch.cat([model(x[None, case, :, :length]) for case, length in enumerate(lengths)])
    torch.testing.assert_close(model(longer, lengths), alone, atol=1e-4, rtol=0)


def test_a_network_too_deep_for_the_series_says_what_fits():
    with pytest.raises(quanvo.InvalidRequest, match=r"at least 21 steps, got 15\. depth=3 fits"):
        FQN(1, 2, depth=4, recipe="paper")(torch.randn(2, 1, 15))
    assert FQN(1, 2, depth=3, recipe="paper")(torch.randn(2, 1, 15)).shape == (2, 2)


@pytest.mark.parametrize(
    ("given", "groups"),
    [
        ({"recipe": "robust"}, 4),
        ({"dim": 9}, 1),
        ({"dim": 12}, 2),
        ({"recipe": "paper"}, 1),
        ({"groups": 8}, 8),
    ],
)
def test_the_groups_suit_the_width_and_the_recipe(data, given, groups):
    settings = choose_settings(Settings(**given), quanvo.data.load(data), quanvo.Backend().options)
    assert settings.groups == groups


@pytest.mark.parametrize(
    "arguments", [{"groups": 6}, {"groups": 3, "dim": 9}, {"groups": 2, "recipe": "paper"}]
)
def test_groups_that_do_not_fit_are_refused(arguments):
    with pytest.raises(quanvo.InvalidRequest, match="groups: expected"):
        FQN(1, 2, **arguments)
