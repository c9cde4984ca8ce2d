"""Always-encrypted columns: building the extension, running its key holder, and telling a workload what to encrypt."""
