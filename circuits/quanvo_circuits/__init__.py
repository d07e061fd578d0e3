"""Circuits, measurement plans, gradients and backends.

A `request.Request` goes into `running.execution.execute`, and an `Outcome` comes out.
"""
