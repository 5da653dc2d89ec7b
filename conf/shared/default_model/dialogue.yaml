defaults:
  - /model/seq2seq@_here_
