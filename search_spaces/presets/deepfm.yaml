# DeepFM (Guo et al., 2017). Its factorisation machine needs normalised, well regularised embeddings.
architecture:
  d_embedding: 8
  embedding_norm: true
  dnn: {dropout: 0.5}
  operations:
    lr: {}
    bi_interaction: {}
recipe:
  learning_rate: 0.004
  embedding_l2: 600
  patience: 8
