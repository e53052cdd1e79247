stages:
  compare:
    foreach: ${tasks}
    do:
      cmd: env KERAS_BACKEND=${backend} python compare.py ${key}
      deps:
        - compare.py
        - tasks.py
        - ../../loras_keras/calibration
        - ../../loras_keras/callbacks
        - ../../loras_keras/comparison
        - ../../loras_keras/losses
        - ../../loras_keras/ops
      params:
        - seeds
        - alphas
        - methods
        - tasks.${key}
      outs:
        # Runs that are already in this file are not trained again.
        - scores/${key}.jsonl:
            cache: false
            persist: true

  table:
    cmd: python table.py
    deps:
      - scores
      - table.py
      - ../../loras_keras/comparison
    params:
      - seeds
      - alphas
      - methods
    outs:
      - table.md:
          cache: false
