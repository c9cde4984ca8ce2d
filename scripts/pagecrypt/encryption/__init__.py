"""Encryption at rest: the instrument's keys, environment and counters, and scans for plaintext."""
