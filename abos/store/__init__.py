"""The store: a SQLite record, a FAISS index derived from it, and the model that made both."""
