# MIXER: cross-entropy on a prefix that shrinks from `handover` tokens to none, and RL on the rest.
_target_: rlnlp.core.Mixer
handover: 8
traits:
  terms: [supervised, rl]
  opt_in: true
  order: 5
