vars:
  - stage: env PYTHONPATH=../.. python -m pipelines

stages:
  train:
    foreach: [synthetic, speech, images]
    do:
      cmd: ${stage} structural_paper.train ${item}
      deps:
        - clusters.py
        - image_networks.py
        - images.py
        - speech.py
        - study.py
        - synthetic.py
        - train.py
        - ../common/datasets.py
        - ../common/grid.py
        - ../../loras_keras/backend
        - ../../loras_keras/calibration/measures.py
        - ../../loras_keras/calibration/temperature.py
        - ../../loras_keras/classifier
        - ../../loras_keras/comparison
        - ../../loras_keras/losses
        - ../../loras_keras/ops
        - ../../loras_keras/structural
        - ../../loras_keras/utils/bins.py
      params:
        - size
        - ${item}
      outs:
        # The runs in this file that the present code made are not trained again.
        - scores/${size}/${item}.jsonl:
            cache: false
            persist: true

  report:
    foreach: [synthetic, speech, images]
    do:
      cmd: ${stage} structural_paper.report ${item}
      deps:
        - scores/${size}/${item}.jsonl
        - published.yaml
        - report.py
        - study.py
        - synthetic.py
        - ../common
        - ../../loras_keras/comparison
        - ../../loras_keras/utils/tables.py
      params:
        - size
        - ${item}
      outs:
        - reports/${size}/${item}:
            cache: false
