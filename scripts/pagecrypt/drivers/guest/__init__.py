"""Runs a study in QEMU."""
