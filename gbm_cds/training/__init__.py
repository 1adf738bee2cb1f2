"""Cohorts, fitting and evaluation."""
