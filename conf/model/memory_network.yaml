# Sukhbaatar et al. 2015. docs/babi.md explains each setting, and where the defaults differ from the paper.
name: memory_network
_target_: rlnlp.tasks.babi.models.memory.MemoryNetwork
hidden: ${.sizes.${size}.hidden}
hops: 4
memories: null  # no limit
learned_positions: true
nonlinear: true

sizes:
  small:
    hidden: 20
    batch_size: 32
    learning_rate: 0.01
    epochs: 6
  paper:
    hidden: 40
    batch_size: 128
    learning_rate: 0.008
    weight_decay: 0.3
    epochs: 40
