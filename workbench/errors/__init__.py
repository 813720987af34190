"""Explanations of the errors that frameworks raise."""
