"""Starting the service, its Redis, and its commands."""
