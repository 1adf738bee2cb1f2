"""Peer addresses and TLS contexts, shared by all protocols."""
