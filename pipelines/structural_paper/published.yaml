# Test errors in %, from Li, Dasarathy and Berisha (AISTATS 2020) and its supplement.
# A key is the smoothing, α and the number of clusters.
synthetic:
  one_hidden_layer:
    none: 24.82 ± 0.19
    uniform 0.1: 24.63 ± 0.14
    structural 0.1 16: 24.55 ± 0.09
    structural 0.1 32: 24.48 ± 0.11
    structural 0.1 64: 24.63 ± 0.10
    uniform 0.2: 25.02 ± 0.29
    structural 0.2 16: 24.53 ± 0.06
    structural 0.2 32: 24.42 ± 0.07
    structural 0.2 64: 24.73 ± 0.12
    uniform 0.3: 25.67 ± 0.13
    structural 0.3 16: 24.77 ± 0.06
    structural 0.3 32: 24.55 ± 0.03
    structural 0.3 64: 24.82 ± 0.13
speech: # 10 phonemes of TIMIT
  five_layers:
    none: 30.63 ± 0.23
    uniform 0.1: 30.24 ± 0.19
    structural 0.1 32: 30.13 ± 0.03
    structural 0.1 64: 30.09 ± 0.15
    structural 0.1 128: 30.05 ± 0.22
    uniform 0.2: 30.09 ± 0.18
    structural 0.2 32: 29.98 ± 0.20
    structural 0.2 64: 29.95 ± 0.15
    structural 0.2 128: 29.96 ± 0.39
    uniform 0.3: 30.19 ± 0.19
    structural 0.3 32: 30.16 ± 0.11
    structural 0.3 64: 30.15 ± 0.12
    structural 0.3 128: 30.12 ± 0.20
images: # CIFAR-10, with 64 clusters
  mobilenet:
    none: "12.34"
    uniform 0.1: "12.49"
    structural 0.1: "12.52"
    uniform 0.2: "12.57"
    structural 0.2: "12.23"
    uniform 0.3: "12.92"
    structural 0.3: "12.74"
