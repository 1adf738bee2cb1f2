"""Metrics, intervals, the evidence rule and evaluation pages."""
