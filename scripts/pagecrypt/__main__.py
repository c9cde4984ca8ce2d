"""`python -m pagecrypt` is `pagecrypt`."""

from pagecrypt.cli import main

main()
