"""From facts and measurements to prognoses."""
