defaults:
  - /model/mnemonic_reader@_here_
