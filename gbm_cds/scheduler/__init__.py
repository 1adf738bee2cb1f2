"""When work starts, where it runs, and how results leave."""
