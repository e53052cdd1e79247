stages:
  prepare:
    cmd: python pipelines/parser/prepare.py runs/data.jsonl
    deps:
      - data
      - pipelines/parser/prepare.py
      - loras_keras/data
    params:
      - data
      - format
      - encoding
    outs:
      - runs/data.jsonl

  train:
    foreach: [none, uniform, loras, structural]
    do:
      cmd: >-
        loras train runs/data.jsonl --format jsonl --encoding utf-8
        --config params.yaml --smoothing ${item} --out runs/${item}/model
      deps:
        - runs/data.jsonl
        - loras_keras/cli
        - loras_keras/data
        - loras_keras/evaluation/scores.py
        - loras_keras/layers/copy_head.py
        - loras_keras/models
        - loras_keras/ops
        - loras_keras/settings.py
        - loras_keras/structural
        - loras_keras/training
      params:
        - backbone
        - seed
        - train
        - methods.${item}
      outs:
        - runs/${item}/model

  evaluate:
    foreach: [none, uniform, loras, structural]
    do:
      cmd: python pipelines/parser/evaluate.py runs/${item}
      deps:
        - runs/${item}/model
        - pipelines/parser/evaluate.py
        - loras_keras/calibration/ece.py
        - loras_keras/evaluation
        - loras_keras/models
      outs:
        - runs/${item}/outcomes.json
        - runs/${item}/metrics.json:
            cache: false
        - runs/${item}/epochs.json:
            cache: false

  plot:
    cmd: >-
      python pipelines/parser/plot.py runs/reliability.png
      runs/none runs/uniform runs/loras runs/structural
    deps:
      - runs/none/outcomes.json
      - runs/uniform/outcomes.json
      - runs/loras/outcomes.json
      - runs/structural/outcomes.json
      - pipelines/parser/plot.py
      - loras_keras/calibration
    outs:
      - runs/reliability.png

metrics:
  - runs/none/metrics.json
  - runs/uniform/metrics.json
  - runs/loras/metrics.json
  - runs/structural/metrics.json

plots:
  - runs/reliability.png
  - validation_frame_accuracy:
      title: Validation frame accuracy
      x: epoch
      y:
        runs/none/epochs.json: val_frame_accuracy
        runs/uniform/epochs.json: val_frame_accuracy
        runs/loras/epochs.json: val_frame_accuracy
        runs/structural/epochs.json: val_frame_accuracy
