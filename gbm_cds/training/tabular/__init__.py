"""Fitting and scoring the models whose inputs are the columns of a table."""
