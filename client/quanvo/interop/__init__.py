"""Qiskit's circuits as Quanvo's jobs, and Quanvo's backends behind Qiskit's interfaces."""
