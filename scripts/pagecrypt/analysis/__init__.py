"""Statistics and attribution: pure functions, no I/O."""
