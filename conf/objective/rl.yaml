name: rl
