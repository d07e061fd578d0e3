"""What the tests and the benchmarks share: real services, and the jobs and faults to try them with.

It is not installed with Quanvo.
"""
