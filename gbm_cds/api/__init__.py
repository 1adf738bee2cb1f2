"""The public Python API, which `gbm_cds` exports and the commands call."""
