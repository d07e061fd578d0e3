"""The general simulators behind `fast`. Each runs a compiled circuit for many bindings at once."""
