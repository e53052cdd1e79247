data:
  cifar: {train: 6000, valid: 2000, test: 3000, encoder: "hf://timm/resnet18.a1_in1k", side: 96}
  cifar_pixels: {train: 10000, valid: 2000, test: 5000}
  banking: {train: 6000, valid: 2000, test: 3080, encoder: compact}
  hausa: {width: 256}
  fashion: {train: 8000, valid: 3000, test: 10000}
  digits: {}
  clinc: {train: 6000, valid: 3000, test: 4500, encoder: compact}
  atis: {encoder: compact}
  massive: {train: 2500, valid: 2000, test: 2974, encoder: google/bert_uncased_L-2_H-128_A-2, tokens: 16}

backend: jax
seeds: 5
# Each rival tries these with the first seed, and keeps the best on the clean validation rows.
alphas: [0.1, 0.2, 0.4, 0.6, 0.8]
generalised_q: [0.3, 0.5, 0.7, 0.8, 0.9]

defaults: {network: dense, epochs: 20, batch_size: 64, learning_rate: 0.002}

# `noise` names real labels in the data, or is a share of labels to make wrong.
tasks:
  cifar: {data: cifar}
  banking: {data: banking}
  fashion: {data: fashion, network: dense_on_pixels}
  digits: {data: digits, network: convolutions_on_sound, epochs: 40, batch_size: 32}
  hausa: {data: hausa}
  pixels: {data: cifar_pixels, network: convolutions_on_pixels, epochs: 12}
  cifar_17: {data: cifar, noise: one_person}
  cifar_40: {data: cifar, noise: worst}
  banking_30: {data: banking, noise: 0.3}
  digits_20: {data: digits, network: convolutions_on_sound, epochs: 40, batch_size: 32, noise: 0.2}
  cifar_9: {data: cifar, noise: majority}
  hausa_rules: {data: hausa, noise: rules}
  pixels_40: {data: cifar_pixels, network: convolutions_on_pixels, epochs: 12, noise: worst}
  clinc: {data: clinc}
  clinc_25: {data: clinc, noise: 0.25}
  atis: {data: atis}
  atis_20: {data: atis, noise: 0.2}
  massive: {data: massive, network: pretrained, epochs: 12, batch_size: 32, learning_rate: 0.001}
  massive_30: {data: massive, network: pretrained, epochs: 12, batch_size: 32, learning_rate: 0.001, noise: 0.3}

# No default of RobustSmoothing was chosen on these.
new_data: [clinc, atis, massive]

structural:
  tasks: [cifar, cifar_40, banking, banking_30]
  clusters: 32
  alpha: 0.2
  betas: [0.4, 1.6]

finding:
  tasks: [cifar_17, banking_30, cifar_40, hausa_rules]
  # cleanlab's five folds train for these shares of the epochs. The table has its best figures.
  systems: {ours: null, cleanlab: 1.0, cleanlab_short: 0.2}
