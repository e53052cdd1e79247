size: quick # smoke, quick or paper

data:
  topv2:
    source: [topv2/alarm, topv2/event, topv2/messaging, topv2/music, topv2/navigation, topv2/timer]
    target: {reminder: topv2/reminder@25spis, weather: topv2/weather@25spis}

methods:
  none: {smoothing: none}
  uniform: {smoothing: uniform}
  uniform_vocabulary: {smoothing: uniform, support: vocabulary} # the support of LoRAS
  loras: {smoothing: loras}
  annealed: {smoothing: uniform, final_alpha: 0.005}

# `systems` holds the settings of the target stage, and `source` what differs in the stage before.
sizes:
  paper:
    rows: {}
    systems:
      bart: {backbone: bart-large, form: canonical, tagging: false, dropout: 0.3, batch_size: 32, learning_rate: 5.0e-5, epochs: 100}
    source: {learning_rate: 1.0e-4, epochs: 50}
    shares_source: false
    runs:
      - {data: [topv2], systems: [bart], methods: [none, uniform, uniform_vocabulary, loras, annealed], alphas: [0.1, 0.2, 0.3], seeds: 3}
  quick:
    rows: {source_valid: 1000}
    systems:
      bart: {backbone: bart-fast, form: decoupled, epochs: 10}
    source: {epochs: 1}
    shares_source: true
    runs:
      - {data: [topv2], systems: [bart], methods: [none, uniform, loras, annealed], alphas: [0.1], seeds: 3}
      - {data: [topv2], systems: [bart], methods: [uniform_vocabulary], alphas: [0.1], seeds: 1, first_seed: 1}
  smoke:
    rows: {train: 64, valid: 16, source_valid: 16, test: 16}
    systems:
      bart: {backbone: tiny, form: canonical, tagging: false, epochs: 1}
    source: {}
    shares_source: true
    runs:
      - {data: [topv2], systems: [bart], methods: [none, loras], alphas: [0.1], seeds: 1}

# Test frame and semantic accuracy in Ghoshal et al. (2021), Table 2.
published:
  reminder: {bart: {none: [69.8, 75.7], uniform: [67.6, 72.6], loras: [70.1, 75.7]}}
  weather: {bart: {none: [75.1, 78.8], uniform: [76.6, 79.9], loras: [78.1, 81.4]}}
