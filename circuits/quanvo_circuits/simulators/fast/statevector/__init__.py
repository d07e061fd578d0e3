"""The batched state vector, for ideal gates."""
