"""The memory-attention re-ranker (An, Liu and Bai 2021). docs/reranking.md records how we read the paper."""
