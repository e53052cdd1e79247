stages:
  prepare:
    cmd: python -m pipelines --backend none demo.prepare runs/data.jsonl
    # DVC cannot watch a name that may be a data set, a file or a list. This takes a second, and the
    # other stages run only if the rows have changed.
    always_changed: true
    deps:
      - pipelines/demo/prepare.py
      - loras_keras/parsing/data
    params:
      - data
      - format
      - encoding
      - columns
    outs:
      - runs/data.jsonl

  train:
    foreach: [none, uniform, loras, structural]
    do:
      cmd: python -m pipelines --backend none demo.train runs/data.jsonl ${item} runs/${item}
      deps:
        - runs/data.jsonl
        - pipelines/demo/train.py
        - loras_keras/backend
        - loras_keras/callbacks
        - loras_keras/layers
        - loras_keras/losses
        - loras_keras/methods.py
        - loras_keras/ops
        - loras_keras/parsing
        - loras_keras/structural
      params:
        - backbone
        - seed
        - train
        - methods.${item}
      outs:
        - runs/${item}/model
        - runs/${item}/model.rows
        - runs/${item}/curves

  evaluate:
    foreach: [none, uniform, loras, structural]
    do:
      cmd: python -m pipelines demo.evaluate runs/${item}
      deps:
        - runs/${item}/model
        - runs/${item}/model.rows
        - pipelines/demo/evaluate.py
        - loras_keras/calibration
        - loras_keras/classifier
        - loras_keras/layers
        - loras_keras/parsing
      outs:
        - runs/${item}/outcomes.json
        - runs/${item}/metrics.json

  plot:
    cmd: >-
      python -m pipelines demo.plot runs/reliability.png
      runs/none runs/uniform runs/loras runs/structural
    deps:
      - runs/none/outcomes.json
      - runs/uniform/outcomes.json
      - runs/loras/outcomes.json
      - runs/structural/outcomes.json
      - pipelines/common/reports.py
      - pipelines/demo/plot.py
      - loras_keras/calibration
      - loras_keras/classifier
    outs:
      - runs/reliability.png

  report:
    cmd: >-
      loras report --out runs/report
      runs/none/model runs/uniform/model runs/loras/model runs/structural/model
    deps:
      - runs/none/model
      - runs/none/model.rows
      - runs/uniform/model
      - runs/uniform/model.rows
      - runs/loras/model
      - runs/loras/model.rows
      - runs/structural/model
      - runs/structural/model.rows
      - loras_keras/calibration
      - loras_keras/classifier
      - loras_keras/parsing
    outs:
      - runs/report

  export:
    cmd: loras export runs/${export}/model --out runs/export
    deps:
      - runs/${export}/model
      - loras_keras/layers
      - loras_keras/parsing
    outs:
      # Outside the cache, or `dvc exp run` would delete the exports that no dvc.lock names.
      - runs/export:
          cache: false
          persist: true

metrics:
  - runs/none/metrics.json
  - runs/uniform/metrics.json
  - runs/loras/metrics.json
  - runs/structural/metrics.json

plots:
  - runs/reliability.png
  - val_frame_accuracy:
      title: Validation frame accuracy
      x: step
      y:
        runs/none/curves/plots/metrics/val_frame_accuracy.tsv: val_frame_accuracy
        runs/uniform/curves/plots/metrics/val_frame_accuracy.tsv: val_frame_accuracy
        runs/loras/curves/plots/metrics/val_frame_accuracy.tsv: val_frame_accuracy
        runs/structural/curves/plots/metrics/val_frame_accuracy.tsv: val_frame_accuracy
  - loss:
      title: Training loss
      x: step
      y:
        runs/none/curves/plots/metrics/loss.tsv: loss
        runs/uniform/curves/plots/metrics/loss.tsv: loss
        runs/loras/curves/plots/metrics/loss.tsv: loss
        runs/structural/curves/plots/metrics/loss.tsv: loss
