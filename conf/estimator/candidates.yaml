name: candidates
