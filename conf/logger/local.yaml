# Only the run folder's metrics.jsonl, which every run writes.
{}
