"""The run folder: a header that says what was asked, and a journal of what was observed."""
