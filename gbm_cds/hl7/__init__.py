"""HL7 v2: listen, read facts, send."""
