"""Language models that write one text given another: scoring, sampling and beam search."""
