"""The machine under test: what it is, which mitigations its kernel runs, and the profiles that ask for others."""
