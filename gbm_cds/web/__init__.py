"""The console, its JSON API and the metrics."""
