# A data set (demo, snips, atis, topv2/weather, ...) or your own file or folder.
data: demo
format: null
encoding: null
columns: null # such as {utterance: Question, intent: Topic}
# tiny is a small untrained BART that needs no download. For real data use auto, the default parser.
backbone: tiny
seed: 0
# The method whose model is exported.
export: uniform

# Any setting in docs/parser.md may stand here. null chooses one for the data and the backbone.
train:
  smoothing: uniform # for `loras train --config params.yaml`; the pipeline trains every method
  epochs: null
  batch_size: null
  learning_rate: null
  tagging: true
  beam: 1

methods:
  none: {}
  uniform:
    alpha: 0.1
    final_alpha: 0.005 # anneals it; null keeps α constant
  loras:
    alpha: 0.1
    rank: 25
    eta: 0.1
    label_dropout: 0.5
  structural:
    alpha: 0.1
    beta: 0.4
    clusters: null
