stages:
  train:
    foreach: [synthetic, speech, images]
    do:
      cmd: python train.py ${item}
      deps:
        - ${item}.py
        - grid.py
        - networks.py
        - study.py
        - train.py
        - ../../loras_keras/comparison
        - ../../loras_keras/losses
        - ../../loras_keras/ops
        - ../../loras_keras/structural
      params:
        - size
        - ${item}
      outs:
        # Runs that are already in this file are not trained again.
        - scores/${size}/${item}.jsonl:
            cache: false
            persist: true

  report:
    foreach: [synthetic, speech, images]
    do:
      cmd: python report.py ${item}
      deps:
        - scores/${size}/${item}.jsonl
        - grid.py
        - published.yaml
        - report.py
      params:
        - size
        - ${item}
      outs:
        - reports/${size}/${item}:
            cache: false
