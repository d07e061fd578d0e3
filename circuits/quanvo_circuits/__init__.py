"""Circuits, measurement plans, gradients and backends.

A `request.Request` goes into `execution.execute`, and a `result.Outcome` comes out.
"""
