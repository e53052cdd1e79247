backend: jax
seeds: 3
# Each method tries these with the first seed, and keeps the best by validation accuracy.
alphas: [0.05, 0.1, 0.2, 0.4]

# A name that lk.compare knows, or a loss with its own AlphaSchedule.
methods:
  none: null
  uniform: null
  uniform_annealed: null
  uniform_annealed_late: {loss: uniform, schedule: {start: 0.8, end: 0.95}}
  loras: null
  loras_annealed: null
  confusion: null
  confusion_annealed: null
  max_suppression: null
  max_suppression_annealed: null

# Adam, with a cosine decay to a tenth of the rate.
tasks:
  digits: {epochs: 40, batch_size: 32, learning_rate: 0.002}
  slots: {epochs: 20, batch_size: 16, learning_rate: 0.003}
  fashion: {epochs: 12, batch_size: 128, learning_rate: 0.001}
  next_word: {epochs: 4, batch_size: 256, learning_rate: 0.005}
