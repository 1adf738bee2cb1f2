"""Training tables from a site's store or a public archive."""
