"""Circuits as lists of gates, the experiments that run them, readout maps and seeds."""
