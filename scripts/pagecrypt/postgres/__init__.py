"""PostgreSQL installations, the clusters that the harness makes from them, and connections to servers."""
