size: quick # smoke, small, quick or paper
summaries: [small] # the sizes in reports/summary.md

data:
  atis: {target: {atis: atis}}
  snips: {target: {snips: snips}}

methods:
  none: {smoothing: none}
  uniform: {smoothing: uniform}
  uniform_vocabulary: {smoothing: uniform, support: vocabulary} # the support of LoRAS
  loras: {smoothing: loras}

sizes:
  paper:
    rows: {}
    systems:
      bart: {backbone: bart-large, tagging: false, dropout: 0.3, batch_size: 32, learning_rate: 5.0e-5, epochs: 100}
      roberta: {backbone: roberta-base, tagging: false, label_dropout: 0.6, batch_size: 32, learning_rate: 5.0e-5, epochs: 100}
      tagger: {backbone: bert-tagger, batch_size: 32, learning_rate: 5.0e-5, epochs: 30}
    runs:
      - {data: [atis, snips], systems: [bart, roberta], methods: [none, uniform, uniform_vocabulary, loras], alphas: [0.1, 0.2, 0.3], seeds: 3}
      - {data: [atis, snips], systems: [tagger], methods: [none, uniform, loras], alphas: [0.1, 0.2, 0.3], seeds: 3}
  quick:
    rows: {}
    systems:
      bart: {backbone: bart-fast, epochs: 7}
      roberta: {backbone: roberta-base, label_dropout: 0.6, frozen_layers: 6, learning_rate: 2.0e-4, epochs: 5}
      tagger: {backbone: bert-tagger, frozen_layers: 6, learning_rate: 2.0e-4, epochs: 4}
    runs:
      - {data: [snips], systems: [tagger], methods: [loras], alphas: [0.1], seeds: 1}
      - {data: [atis], systems: [roberta, bart], methods: [loras], alphas: [0.1], seeds: 1}
  small:
    rows: {train: 4500}
    systems:
      tiny: {backbone: tiny, lowercase: true, epochs: 6}
    runs:
      - {data: [atis, snips], systems: [tiny], methods: [none, uniform, loras], alphas: [0.1], seeds: 1}
  smoke:
    rows: {train: 64, valid: 16, test: 16}
    systems:
      bart: {backbone: tiny, epochs: 1}
      roberta: {backbone: tiny-roberta, epochs: 1}
      tagger: {backbone: tiny-tagger, epochs: 1}
    runs:
      - {data: [snips], systems: [tagger], methods: [loras], alphas: [0.1, 0.2], seeds: 1}
      - {data: [atis], systems: [roberta, bart], methods: [loras], alphas: [0.1], seeds: 1}

# Test frame and semantic accuracy in Ghoshal et al. (2021), Table 1.
published:
  atis:
    bart: {none: [87.6, 88.6], uniform: [87.7, 88.5], loras: [88.2, 89.8]}
    roberta: {none: [84.8, 88.6], uniform: [84.5, 88.5], loras: [85.2, 88.0]}
    tagger: {none: 87.5, uniform: 87.9, loras: 88.0}
  snips:
    bart: {none: [90.0, 98.0], uniform: [89.4, 98.0], loras: [90.6, 98.3]}
    roberta: {none: [85.1, 93.3], uniform: [85.7, 92.3], loras: [86.3, 93.6]}
    tagger: {none: 90.0, uniform: 92.0, loras: 92.3}
