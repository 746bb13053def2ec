"""The review page: a server that answers only this machine's browser, and what it answers."""
