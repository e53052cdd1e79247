"""The `loras` command: thin commands over the library."""
