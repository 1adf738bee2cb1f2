"""Statistical constants."""

Z_95 = 1.959964  # the standard normal quantile of a two-sided 95% interval
