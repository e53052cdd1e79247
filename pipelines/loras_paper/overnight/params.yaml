size: quick # smoke, small, quick or paper
summaries: [small] # the sizes in reports/summary.md

data:
  overnight:
    source: [overnight/basketball, overnight/blocks, overnight/restaurants, overnight/socialnetwork]
    target:
      calendar: overnight/calendar
      housing: overnight/housing
      publications: overnight/publications
      recipes: overnight/recipes
  calendar:
    target: {calendar: overnight/calendar}

methods:
  none: {smoothing: none}
  uniform: {smoothing: uniform}
  loras: {smoothing: loras}

# `systems` holds the settings of the target stage, and `source` what differs in the stage before.
sizes:
  paper:
    rows: {}
    systems:
      bart: {backbone: bart-large, dropout: 0.3, batch_size: 32, learning_rate: 5.0e-5, epochs: 100}
    source: {learning_rate: 1.0e-4}
    shares_source: false
    runs:
      - {data: [overnight], systems: [bart], methods: [none, uniform, loras], alphas: [0.1, 0.2, 0.3], seeds: 3}
  quick:
    rows: {source_valid: 200}
    systems:
      bart: {backbone: bart-fast, batch_size: 16, epochs: 8}
    source: {epochs: 3}
    shares_source: false
    runs:
      - {data: [overnight], systems: [bart], methods: [loras], alphas: [0.1], seeds: 1}
  small:
    rows: {valid: 32}
    systems:
      tiny: {backbone: tiny, lowercase: true, batch_size: 16, learning_rate: 1.0e-3, epochs: 30}
    runs:
      - {data: [calendar], systems: [tiny], methods: [none, uniform, loras], alphas: [0.1], seeds: 1}
  smoke:
    rows: {train: 64, valid: 8, source_valid: 8, test: 4}
    systems:
      bart: {backbone: tiny, epochs: 1}
    source: {}
    shares_source: false
    runs:
      - {data: [overnight], systems: [bart], methods: [loras], alphas: [0.1], seeds: 1}

# Test exact match in Ghoshal et al. (2021), Table 3. Our copy garbles the first two figures of
# publications; these fit its means.
published:
  calendar: {bart: {none: 65.5, uniform: 61.9, loras: 63.1}}
  housing: {bart: {none: 56.6, uniform: 60.9, loras: 62.4}}
  publications: {bart: {none: 64.0, uniform: 64.0, loras: 66.5}}
  recipes: {bart: {none: 80.6, uniform: 80.1, loras: 78.7}}
