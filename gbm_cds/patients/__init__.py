"""Patient identity, the chart and its fact resolution."""
