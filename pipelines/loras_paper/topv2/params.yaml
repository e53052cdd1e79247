size: quick # smoke, search, augmented, spans, quick or paper
summaries: [search, augmented, spans] # the sizes in reports/summary.md

data:
  topv2:
    source: [topv2/alarm, topv2/event, topv2/messaging, topv2/music, topv2/navigation, topv2/timer]
    target: {reminder: topv2/reminder@25spis, weather: topv2/weather@25spis}
  # The search never sees a test row. It is scored on the domains' whole validation sets.
  topv2_search:
    source: [topv2/alarm, topv2/event, topv2/messaging, topv2/music, topv2/navigation, topv2/timer]
    target: {reminder: topv2/reminder@25spis, weather: topv2/weather@25spis}
    validated_on: {reminder: topv2/reminder, weather: topv2/weather}

methods:
  none: {smoothing: none}
  uniform: {smoothing: uniform}
  uniform_vocabulary: {smoothing: uniform, support: vocabulary} # the support of LoRAS
  loras: {smoothing: loras}
  annealed: {smoothing: uniform, final_alpha: 0.005}
  boundary: {smoothing: uniform, final_alpha: 0.005, boundary_alpha: 0.1} # the span parser's default
  # The search changes one thing at a time, from `loras` and from `plain`.
  rate_0.1: {smoothing: loras, label_rate: 0.1}
  rate_10: {smoothing: loras, label_rate: 10}
  eta_0: {smoothing: loras, eta: 0}
  dropout_0: {smoothing: loras, label_dropout: 0}
  candidates: {smoothing: loras, support: candidates}
  plain: {smoothing: loras, support: candidates, label_dropout: 0}
  plain_rate_0.1: {smoothing: loras, support: candidates, label_dropout: 0, label_rate: 0.1}
  plain_rate_10: {smoothing: loras, support: candidates, label_dropout: 0, label_rate: 10}
  plain_dropout_0.1: {smoothing: loras, support: candidates, label_dropout: 0.1}
  plain_eta_1: {smoothing: loras, support: candidates, label_dropout: 0, eta: 1}
  loras_twice: {smoothing: loras}
  uniform_twice: {smoothing: uniform}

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
  search:
    rows: {train: 12000, valid: 100, source_valid: 100, test: 1500}
    systems:
      tiny: {backbone: tiny, form: decoupled, lowercase: true, epochs: 12}
    source: {epochs: 2}
    shares_source: true
    shows_neighbours: true
    both_stages: [loras_twice, uniform_twice]
    runs:
      - {data: [topv2_search], systems: [tiny], methods: [none], alphas: [0], seeds: 3}
      - {data: [topv2_search], systems: [tiny], methods: [uniform, loras], alphas: [0.1, 0.2, 0.3], seeds: 1}
      - data: [topv2_search]
        systems: [tiny]
        methods:
          [rate_0.1, rate_10, eta_0, dropout_0, candidates, plain, plain_rate_0.1, plain_rate_10,
           plain_dropout_0.1, plain_eta_1, loras_twice, uniform_twice]
        alphas: [0.2]
        seeds: 1
  augmented:
    rows: {train: 40000, source_valid: 300}
    systems:
      bart: {backbone: bart-fast, form: decoupled, lowercase: true, augment: 0.5, epochs: 76} # 3,200 updates
    source: {epochs: 1, augment: 0}
    shares_source: true
    runs:
      - {data: [topv2], systems: [bart], methods: [annealed], alphas: [0.1], seeds: 1}
  spans:
    rows: {source_valid: 300}
    systems:
      spans: {backbone: e5-small, form: decoupled, lowercase: true, constrained: true, slot_edges: null, augment: 0.5, dropout: 0.2}
    source: {epochs: 1, augment: 0, dropout: 0.1}
    shares_source: true
    runs:
      - {data: [topv2], systems: [spans], methods: [boundary], alphas: [0.1], seeds: 3}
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
