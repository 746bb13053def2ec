"""The ABOS network in plain torch."""
