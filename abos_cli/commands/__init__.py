"""The subcommands: parse, call, print. Heavy imports wait inside the functions, so --help is quick."""
