"""What a step works with on the machine under test: the work folder, set-ups, data sets and single trials."""
