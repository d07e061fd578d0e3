"""A model, the loop that trains it, and its scores."""
