"""One module a command. Each has `COMMANDS`, from name to function, and imports what is slow only when it runs."""
