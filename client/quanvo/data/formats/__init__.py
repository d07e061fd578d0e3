"""Formats that declare what they hold: `.ts`, ARFF and image files, and the sets that are downloaded."""
