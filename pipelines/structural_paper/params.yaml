# smoke, quick or paper. The first two state only what differs from paper.
size: quick

synthetic:
  paper:
    networks: [one_hidden_layer]
    correlated: []
    seeds: 5
    alphas: [0.1, 0.2, 0.3]
    betas: [0.2, 0.3, 0.4, 0.6, 0.8]
    clusters: [16, 32, 64]
    reversed: [32]
    rows: 12000
    epochs: 2500
    batch_size: 100
    learning_rate: 0.01
    last_learning_rate: 0.01
    steps_per_execution: 40
    curves: false
  # A 25th of the steps, whose learning rates add up to the paper's.
  quick: {betas: [0.2, 0.4, 0.8], epochs: 100, learning_rate: 0.49}
  smoke: {seeds: 2, alphas: [0.1], betas: [0.2, 0.8], clusters: [4], reversed: [4], rows: 200, epochs: 1}

speech:
  paper:
    networks: [five_layers]
    correlated: []
    seeds: 4
    alphas: [0.1, 0.2, 0.3]
    betas: [0.2, 0.4, 0.6, 0.8]
    clusters: [32, 64, 128]
    reversed: []
    # A folder or tar file of LABEL/NAME.wav or LABEL_NAME.wav: a path, or a name in LORAS_DATA_DIR.
    data: fsdd/recordings.tar.gz
    sample_rate: 8000
    rows: 50000
    scored_rows: 10000
    width: 256
    epochs: 200
    batch_size: 200
    learning_rate: 0.002
    steps_per_execution: 25
    curves: false
  quick: {betas: [0.2, 0.4, 0.8], rows: 20000, width: 128, epochs: 20, learning_rate: 0.004}
  smoke: {seeds: 1, alphas: [0.1], betas: [0.4], clusters: [4], rows: 200, scored_rows: 50, width: 8, epochs: 1}

images:
  paper:
    networks: [mobilenet, mobilenet_without_normalisation]
    correlated: [mobilenet, resnet18, vgg16, googlenet]
    seeds: 5
    alphas: [0.1, 0.2, 0.3]
    betas: [0.2, 0.4, 0.6, 0.8]
    clusters: [64] # the paper takes 48 for CIFAR-100, and 80 for SVHN
    reversed: []
    # cifar-10-binary.tar.gz, cifar-100-binary.tar.gz, a tar file of train/CLASS/ and test/CLASS/,
    # or the folder of SVHN's train_32x32.mat and test_32x32.mat.
    data: cifar10_jpeg/cifar10_jpeg.tar.gz
    rows: null
    validation_rows: 5000
    test_rows: null
    width: 1.0
    first_stride: 1
    epochs: 100
    batch_size: 128
    learning_rate: 0.1
    learning_rate_without_normalisation: 0.02
    steps_per_execution: 1
    curves: true
    searched_rows: null
    radius: 0.3
    search_steps: 20
  quick:
    correlated: [mobilenet, resnet18]
    seeds: 2
    alphas: [0.2]
    betas: [0.2, 0.8]
    clusters: [32]
    rows: 6000
    validation_rows: 2000
    test_rows: 3000
    width: 0.25
    first_stride: 2
    epochs: 18
    batch_size: 50
    search_steps: 5
  smoke:
    seeds: 1
    alphas: [0.1]
    betas: [0.4]
    clusters: [3]
    rows: 64
    validation_rows: 16
    test_rows: 32
    width: 0.05
    first_stride: 2
    epochs: 1
    batch_size: 32
    search_steps: 1
