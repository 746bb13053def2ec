"""The `abos` command. It parses, calls the library and prints."""
