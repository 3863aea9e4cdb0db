# Small networks and short trials, for a first look.
architecture:
  d_embedding: [4, 8]
  fgcnn: false
  dnn:
    depth: {low: 1, high: 2}
    width: [64, 128]
  operations:
    attention: false
    cin: false
    cross:
      depth: {low: 1, high: 3}
  fusion:
    depth: {low: 0, high: 1}
recipe:
  learning_rate: {low: 0.002, high: 0.02, log: true}
  max_epochs: 8
