defaults:
  - /model/transformer@_here_
