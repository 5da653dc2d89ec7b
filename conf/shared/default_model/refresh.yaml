defaults:
  - /model/refresh@_here_
