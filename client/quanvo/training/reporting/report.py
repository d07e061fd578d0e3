"""A run as one HTML file that needs nothing else."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from quanvo.training.fitting.model import TrainedModel
from quanvo.training.fitting.optimizing import quantum_layers
from quanvo.training.fitting.scores import accuracy_interval
from quanvo.training.records.files import RunError, read_json, write_atomically
from quanvo.training.records.folder import RunRecord
from quanvo.training.reporting.plots import confusion_plot, curves_plot

_MOST_CLASSES_IN_A_TABLE = 20
_MOST_WIRES_DRAWN = 9
_MOST_ENCODING_WIRES_DRAWN = 3  # the encoding doubles with each wire


def _image(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def _drawing(layer: Any) -> str | None:
    from qiskit import QuantumCircuit
    from qiskit.circuit import Gate

    wires = getattr(layer, "wires", layer.windows.taps)
    if wires > _MOST_WIRES_DRAWN:
        return None
    circuit = layer.circuit()
    if hasattr(layer, "wires") and wires > _MOST_ENCODING_WIRES_DRAWN:
        filter_gates = circuit.data[-wires * layer.windows.taps :]
        circuit = QuantumCircuit(wires)
        circuit.append(Gate("encoding(x)", wires, []), range(wires))
        for gate in filter_gates[: 2 * wires]:
            circuit.append(gate.operation, gate.qubits)
        if layer.windows.taps > 2:
            circuit.append(Gate(f"(U × {layer.windows.taps - 2})", wires, []), range(wires))
    return str(circuit.draw("text", fold=-1))


def _circuits(model: TrainedModel) -> list[dict[str, Any]]:
    """One drawing for all the layers that have the same circuit."""
    circuits: dict[tuple[int, ...], dict[str, Any]] = {}
    for name, layer in quantum_layers(model.network).items():
        shape = tuple(layer.theta.shape)
        if shape not in circuits:
            circuits[shape] = {"names": [], "qubits": shape[-1], "shape": shape, "drawing": _drawing(layer)}
        circuits[shape]["names"].append(name)
    return list(circuits.values())


def write_report(folder: Path) -> None:
    """Write report.html from the folder's other files."""
    record, metrics = RunRecord.read(folder), read_json(folder / "metrics.json")
    if record is None:
        raise RunError(f"{folder} holds no run.json")
    titles = {
        "classical": "Max pooling" if record.settings.every else "Conv1d",
        "frozen": "Frozen quantum weights",
        "constant": "Commonest class" if metrics["classes"] else "Mean target",
    }
    rows = {"This model": metrics} | {
        title: metrics["controls"][name] for name, title in titles.items() if name in metrics["controls"]
    }
    histories = {title: row["history"] for title, row in rows.items() if row.get("history")}
    many_classes = metrics["test_confusion"] and len(metrics["classes"]) > _MOST_CLASSES_IN_A_TABLE
    sweep = folder / "sweep.png"
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("report.html").render(
        record=record,
        notes=record.remarks(),
        settings=record.settings.relevant(),
        metrics=metrics,
        interval=metrics["test_confusion"] and accuracy_interval(metrics["test_confusion"]),
        rows=rows,
        curves=histories
        and _image(curves_plot(histories, ["loss", "accuracy"] if metrics["classes"] else ["loss"])),
        confusion=many_classes and _image(confusion_plot(metrics["test_confusion"])),
        sweep=sweep.exists() and _image(sweep.read_bytes()),
        circuits=_circuits(TrainedModel.load(folder)),
    )
    write_atomically(folder / "report.html", page.encode())
