"""The processes that take queued work and run it."""
