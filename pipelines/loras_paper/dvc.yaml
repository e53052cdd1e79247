# Each study has a folder, with its own params.yaml, scores and reports.
vars:
  - studies: [topv2, atis_snips, overnight]
  - stage: env PYTHONPATH=../../.. python -m pipelines

stages:
  prepare:
    foreach: ${studies}
    do:
      wdir: ${item}
      vars: [params.yaml:size]
      cmd: ${stage} loras_paper.prepare
      deps:
        - ../prepare.py
        - ../study.py
        - ../../../loras_keras/parsing/data
      params: &plan
        - data
        - methods
        - size
        - sizes
      outs:
        - prepared/${size}

  train:
    foreach: ${studies}
    do:
      wdir: ${item}
      vars: [params.yaml:size]
      cmd: ${stage} loras_paper.train
      deps:
        - prepared # and not its folder for the size, since `dvc repro --dry` needs it to exist
        - ../noise.py
        - ../prepare.py
        - ../scoring.py
        - ../study.py
        - ../temperature.py
        - ../train.py
        - ../../../loras_keras/backend
        - ../../../loras_keras/calibration
        - ../../../loras_keras/callbacks
        - ../../../loras_keras/classifier
        - ../../../loras_keras/layers
        - ../../../loras_keras/losses
        - ../../../loras_keras/methods.py
        - ../../../loras_keras/ops
        - ../../../loras_keras/parsing
        - ../../../loras_keras/structural
      params: *plan
      outs:
        # A run that has a file here, for the same settings and code, is not trained again.
        - scores/${size}:
            cache: false
            persist: true

  evaluate:
    foreach: ${studies}
    do:
      wdir: ${item}
      vars: [params.yaml:size]
      cmd: ${stage} loras_paper.tables
      deps:
        - scores
        - ../study.py
        - ../tables.py
        - ../../common
      params:
        - params.yaml:
      outs:
        - reports/${size}/table.md:
            cache: false

  summary:
    foreach: ${studies}
    do:
      wdir: ${item}
      cmd: ${stage} loras_paper.summary
      deps:
        - scores
        - ../summary.py
      params:
        - params.yaml:
      outs:
        - reports/summary.md:
            cache: false

  plot:
    foreach: ${studies}
    do:
      wdir: ${item}
      vars: [params.yaml:size]
      cmd: ${stage} loras_paper.figures
      deps:
        - scores
        - ../figures.py
        - ../study.py
        - ../../common
        - ../../../loras_keras/calibration
        - ../../../loras_keras/classifier
      params: *plan
      outs:
        - reports/${size}/figures:
            cache: false
