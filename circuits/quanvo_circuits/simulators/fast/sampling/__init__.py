"""Shots, drawn from the joint distribution of the measured bits."""
