"""Reading, caching and batching data, for every task."""
