"""Groups the options of a long `--help` by topic, with the common ones first."""

from collections.abc import Iterable
from typing import Any

from typer.core import TyperCommand

from quanvo.cli.options import READ

_COMMON = "Common options"
_MOST_UNGROUPED = 12
# An option that is named nowhere here is a common one.
_TOPICS = {
    "Sweeps": "sweep_shots sweep_noise sweep_channels sweep_at repeats",
    "The network": "recipe circuits preset layer_shots default_mitigation",
    "Training": "epochs max_steps batch_size optimizer learning_rate angle_rate momentum weight_decay "
    "schedule decay milestones keep class_weights label_smoothing augment training_shots refit_cases device",
    "Fine-tuning and training on a device": "init last_layers freeze_quantum freeze_gains device_training "
    "measured_cases measured_epochs",
    "Testing": "test_cases test_share resplit validation test_on_copies controls report",
    "The robust and paper recipes": "dim depth embed_kernel embed_stride kernel_size groups",
    "Backbones for images": "every unit",
    "Reading the data": " ".join(READ),
    "Noise, measurement and gradients": "noise target plan input_gradient weight_gradient spsa_directions",
    "On a device, real or simulated": "mitigation probes packing spacing qubits allow_low_fidelity",
    "On a QPU": "insist anew dry_run dynamical_decoupling twirling resilience_level mode rep_delay",
    "The service": "url api_key",
}
_TOPIC_OF = {name: topic for topic, names in _TOPICS.items() for name in names.split()}


def by_topic(parameters: Iterable[Any]) -> dict[str, list[Any]]:
    """Sort a command's parameters into its arguments, its common options and the other topics."""
    groups: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", _COMMON, *_TOPICS)}
    parameters = list(parameters)
    for parameter in parameters:
        topic = _TOPIC_OF.get(parameter.name, _COMMON) if len(parameters) > _MOST_UNGROUPED else "Options"
        groups["Arguments" if parameter.param_type_name == "argument" else topic].append(parameter)
    return {title: members for title, members in groups.items() if members}


class GroupedCommand(TyperCommand):
    """A command whose help has a section for each topic."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, parameters in by_topic(self.get_params(ctx)).items():
            with formatter.section(title):
                formatter.write_dl([row for one in parameters if (row := one.get_help_record(ctx))])
