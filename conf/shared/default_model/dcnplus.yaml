defaults:
  - /model/dcnplus@_here_
