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
        - ../common
        - ../../loras_keras/parsing
      params:
        - systems
        - run_once
        - tasks.${key}
      outs:
        # Runs that are already in this folder are not trained again.
        - scores/${key}:
            cache: false
            persist: true

  smoothing:
    cmd: ${stage} assistants.smoothing
    deps:
      - smoothing.py
      - study.py
      - tasks.py
      - ../common
      - ../../loras_keras/parsing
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
      - ../common
      - ../../loras_keras/calibration/threshold.py
      - ../../loras_keras/parsing
    params:
      - tasks
      - thresholds
    outs:
      - thresholds.md:
          cache: false
