"""The REST API, the queue and the workers."""
