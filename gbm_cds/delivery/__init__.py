"""The outbox, and one module per transport."""
