"""Parsers for the output of benchmark tools: text in, values out.

Each tool's module has `parse_runs(text)`, for a log to which several runs may have been appended, and `parse(text)`,
for exactly one. Text from another tool holds no runs. Output that must not become a sample raises `LogError`.
"""
