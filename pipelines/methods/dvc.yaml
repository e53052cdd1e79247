vars:
  - stage: env PYTHONPATH=../.. python -m pipelines

stages:
  compare:
    foreach: ${tasks}
    do:
      cmd: ${stage} --backend ${backend} methods.compare ${key}
      deps:
        - compare.py
        - tasks.py
        - ../common/datasets.py
        - ../../loras_keras/backend
        - ../../loras_keras/calibration/measures.py
        - ../../loras_keras/calibration/temperature.py
        - ../../loras_keras/callbacks
        - ../../loras_keras/classifier
        - ../../loras_keras/comparison
        - ../../loras_keras/losses
        - ../../loras_keras/methods.py
        - ../../loras_keras/metrics
        - ../../loras_keras/ops
        - ../../loras_keras/parsing/data
        - ../../loras_keras/utils/bins.py
      params:
        - seeds
        - alphas
        - methods
        - tasks.${key}
      outs:
        # The runs in this file that the present code made are not trained again.
        - scores/${key}.jsonl:
            cache: false
            persist: true

  table:
    cmd: ${stage} methods.table
    deps:
      - scores
      - table.py
      - ../common
      - ../../loras_keras/comparison
      - ../../loras_keras/utils/tables.py
    params:
      - params.yaml:
    outs:
      - table.md:
          cache: false
