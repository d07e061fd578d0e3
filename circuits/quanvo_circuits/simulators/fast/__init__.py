"""Quanvo's own batched simulator."""
