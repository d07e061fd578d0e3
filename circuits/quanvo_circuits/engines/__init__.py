"""The general simulators behind `fast`. Each is derived from a compiled circuit and runs many bindings at once."""
