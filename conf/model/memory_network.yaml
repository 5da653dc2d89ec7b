# Sukhbaatar et al. 2015. docs/babi.md explains each setting.
name: memory_network
hidden: ${.sizes.${size}.hidden}
hops: 3
memories: 50

sizes:
  small:
    hidden: 20
    batch_size: 32
    learning_rate: 0.01
    epochs: 6
  paper:
    hidden: 32
    batch_size: 128
    learning_rate: 0.01
    epochs: 30
