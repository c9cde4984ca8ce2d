"""The sections of a report. Each is a function from the findings and the depth to a Section."""
