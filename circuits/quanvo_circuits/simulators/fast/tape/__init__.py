"""The Pauli tape, for noisy gates."""
