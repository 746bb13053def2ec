"""The ABOS person-search network: its definition, training and weights."""
