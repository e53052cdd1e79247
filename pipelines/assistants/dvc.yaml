vars:
  - stage: env PYTHONPATH=../.. python -m pipelines

stages:
  train:
    foreach: ${tasks}
    do:
      cmd: ${stage} assistants.train ${key}
      deps:
        - baselines.py
        - parser.py
        - study.py
        - tasks.py
        - train.py
        - ../common/datasets.py
        - ../../loras_keras/backend
        - ../../loras_keras/calibration
        - ../../loras_keras/callbacks
        - ../../loras_keras/classifier
        - ../../loras_keras/layers
        - ../../loras_keras/losses
        - ../../loras_keras/methods.py
        - ../../loras_keras/ops
        - ../../loras_keras/parsing
        - ../../loras_keras/structural
      params:
        - systems
        - run_once
        - tasks.${key}
      outs:
        # The runs in this folder that the present code made are not trained again.
        - scores/${key}:
            cache: false
            persist: true

  smoothing:
    cmd: ${stage} assistants.smoothing
    deps:
      - smoothing.py
      - study.py
      - tasks.py
      - ../common/datasets.py
      - ../../loras_keras/backend
      - ../../loras_keras/calibration
      - ../../loras_keras/callbacks
      - ../../loras_keras/classifier
      - ../../loras_keras/layers
      - ../../loras_keras/losses
      - ../../loras_keras/methods.py
      - ../../loras_keras/ops
      - ../../loras_keras/parsing
      - ../../loras_keras/structural
    params:
      - smoothing
      - tasks
    outs:
      - scores/smoothing:
          cache: false
          persist: true

  table:
    cmd: ${stage} assistants.table
    deps:
      - scores
      - study.py
      - table.py
      - ../common
    params:
      - systems
      - run_once
      - smoothing
      - tasks
    outs:
      - table.md:
          cache: false

  thresholds:
    cmd: ${stage} assistants.thresholds
    deps:
      - tasks.py
      - thresholds.py
      - ../common/datasets.py
      - ../../loras_keras/backend
      - ../../loras_keras/calibration
      - ../../loras_keras/callbacks
      - ../../loras_keras/classifier
      - ../../loras_keras/layers
      - ../../loras_keras/losses
      - ../../loras_keras/methods.py
      - ../../loras_keras/ops
      - ../../loras_keras/parsing
      - ../../loras_keras/structural
    params:
      - tasks
      - thresholds
    outs:
      - thresholds.md:
          cache: false
