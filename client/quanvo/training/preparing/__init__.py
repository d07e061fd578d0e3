"""From data and a user's settings to a run that is ready to train."""
