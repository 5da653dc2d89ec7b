defaults:
  - /model/lstm@_here_
