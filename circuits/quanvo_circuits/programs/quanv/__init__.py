"""Quanv1D's circuit: the amplitude encoding, the filters, and the plans that measure them."""
