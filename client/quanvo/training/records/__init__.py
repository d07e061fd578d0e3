"""What a run's folder holds, as typed values, and the files that store them."""
