vars:
  - stage: env PYTHONPATH=../.. python -m pipelines

stages:
  features:
    foreach: ${data}
    do:
      cmd: ${stage} wrong_labels.features ${key}
      deps:
        - features.py
        - ../common/datasets.py
        - ../methods/tasks.py
        - ../../loras_keras/backend
        - ../../loras_keras/parsing
      params:
        - data.${key}
      outs:
        - features/${key}.npz

  train:
    foreach: ${tasks}
    do:
      cmd: ${stage} --backend ${backend} wrong_labels.train ${key}
      deps:
        - features/${item.data}.npz
        - runs.py
        - tasks.py
        - train.py
        - ../common/datasets.py
        - ../common/grid.py
        - ../../loras_keras/backend
        - ../../loras_keras/calibration/calibrators.py
        - ../../loras_keras/calibration/measures.py
        - ../../loras_keras/calibration/scaling.py
        - ../../loras_keras/calibration/temperature.py
        - ../../loras_keras/calibration/wrong_labels.py
        - ../../loras_keras/callbacks
        - ../../loras_keras/classifier
        - ../../loras_keras/comparison
        - ../../loras_keras/losses
        - ../../loras_keras/methods.py
        - ../../loras_keras/ops
        - ../../loras_keras/structural
        - ../../loras_keras/utils/bins.py
      params:
        - seeds
        - alphas
        - generalised_q
        - defaults
        - structural
        - tasks.${key}
      outs:
        # The runs in this file that the present code made are not trained again.
        - scores/${key}.jsonl:
            cache: false
            persist: true

  finding:
    cmd: ${stage} --backend ${backend} wrong_labels.finding
    deps:
      - features/banking.npz
      - features/cifar.npz
      - features/hausa.npz
      - finding.py
      - tasks.py
      - ../common/datasets.py
      - ../common/grid.py
      - ../../loras_keras/backend
      - ../../loras_keras/calibration/temperature.py
      - ../../loras_keras/callbacks
      - ../../loras_keras/classifier
      - ../../loras_keras/comparison
      - ../../loras_keras/label_errors
      - ../../loras_keras/losses
      - ../../loras_keras/methods.py
      - ../../loras_keras/ops
    params:
      - seeds
      - defaults
      - tasks
      - finding
    outs:
      - scores/finding:
          cache: false
          persist: true

  table:
    cmd: ${stage} wrong_labels.table
    deps:
      - scores
      - finding.py
      - runs.py
      - table.py
      - ../common
      - ../../loras_keras/comparison
      - ../../loras_keras/utils/tables.py
    params:
      - params.yaml:
    outs:
      - table.md:
          cache: false
