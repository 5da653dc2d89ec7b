name: moving_average
decay: 0.95
