"""Search by words: the vocabulary, its parser, its vectors, and how they are fitted."""
