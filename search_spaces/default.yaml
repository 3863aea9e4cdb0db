# A list is a choice, {low, high} is a range, and anything else is fixed. See docs/search-spaces.md.
extends: null

encoding:
  min_count: {low: 1, high: 300, log: true}
  numeric: [both, continuous, binned]
  n_bins: {low: 4, high: 254, log: true}
  counts: [false, true]
  label_statistics: [false, true]
  n_combinations: {low: 0, high: 32}
  weak_combinations: [false, true]
  history: [false, true]  # only in a log that is split by time

architecture:
  d_embedding: [4, 8, 16, 32]
  embedding_norm: [false, true]
  pooling: [mean, sum]
  target_attention:  # only where a list holds the ids of another column
    enabled: [false, true]
    width: [8, 16, 32]
  fieldwise:
    enabled: [false, true]
    depth: {low: 1, high: 2}
    width: [8, 16, 32]
    gate: [concat, product, sum, learned]
  fgcnn:
    enabled: [false, true]
    depth: {low: 1, high: 4}
    recombination_depth: {low: 0, high: 2}
    kernel: [3, 5, 7]
    n_filters: [2, 4, 8]
    n_new_maps: {low: 1, high: 3}
    own_table: [true, false]
  dnn:
    depth: {low: 1, high: 4}
    width: [64, 128, 256, 512]
    batch_norm: [true, false]
    dropout: {low: 0, high: 0.6}
  operations:
    lr:
      enabled: [false, true]
    bi_interaction:
      enabled: [false, true]
    inner_product:
      enabled: [false, true]
    attention:
      enabled: [false, true]
      depth: {low: 1, high: 3}
      n_heads: [1, 2, 4]
      d_head: [4, 8, 16]
    cin:
      enabled: [false, true]
      depth: {low: 1, high: 3}
      n_maps: [4, 8, 16, 32]
    cross:
      enabled: [false, true]
      depth: {low: 1, high: 6}
      kind: [vector, matrix, low_rank, gated, qnn]
      rank: [16, 32, 64]
  fusion:
    depth: {low: 0, high: 2}
    width: [32, 64, 128]

recipe:
  learning_rate: {low: 0.0005, high: 0.02, log: true}
  batch_scale: [0.5, 1, 2]
  embedding_l2: {low: 0.01, high: 30000, log: true}
  dense_l2: {low: 0.01, high: 1000, log: true}
  auxiliary_weight: [0, 0.1, 0.5]
  value_dropout: {low: 0.1, high: 100, log: true}
  averaging: {low: 1, high: 16, log: true}
  patience: [4, 12]

# Cheap designs that run first, each suited to another kind of data. Values outside the space move to its nearest.
# Label statistics include counts. Naming both keeps a starter's combinations in a space that forbids the first.
starters:
  - encoding: {min_count: 3, n_bins: 16, counts: true, label_statistics: true, n_combinations: 8, history: true}
    architecture: {d_embedding: 8, embedding_norm: true, dnn: {depth: 1, width: 128, dropout: 0.2}}
    recipe: {learning_rate: 0.003, embedding_l2: 30, value_dropout: 8, averaging: 6}
  - encoding: {min_count: 2, n_bins: 128, history: true}
    architecture: {d_embedding: 8, embedding_norm: true, dnn: {depth: 2, width: 128, dropout: 0.1}}
    recipe: {learning_rate: 0.003, embedding_l2: 1000, value_dropout: 0.3, averaging: 4}
  - encoding: {min_count: 20, numeric: continuous, counts: true, label_statistics: true, n_combinations: 32, weak_combinations: true}
    architecture: {d_embedding: 8, dnn: {depth: 2, width: 64, batch_norm: false, dropout: 0.2}}
    recipe: {learning_rate: 0.005, embedding_l2: 100, value_dropout: 30, averaging: 6}
  - encoding: {min_count: 4, numeric: continuous, counts: true, n_combinations: 4, history: true}
    architecture: {d_embedding: 16, dnn: {depth: 1, width: 256, dropout: 0.5}}
    recipe: {learning_rate: 0.004, embedding_l2: 100, value_dropout: 4, averaging: 6}
  - encoding: {min_count: 2, n_bins: 128, counts: true, label_statistics: true, n_combinations: 16, history: true}
    architecture: {d_embedding: 8, embedding_norm: true, dnn: {depth: 2, width: 128, dropout: 0.2}}
    recipe: {learning_rate: 0.002, embedding_l2: 2000, value_dropout: 1, averaging: 4}
  - encoding: {min_count: 3, n_bins: 16, counts: true, label_statistics: true, n_combinations: 16, weak_combinations: true}
    architecture: {d_embedding: 8, embedding_norm: true, dnn: {depth: 1, width: 256, dropout: 0.5}}
    recipe: {learning_rate: 0.001, embedding_l2: 3000, dense_l2: 30, value_dropout: 50, averaging: 6}

# Each part is tried on the best starter and on these. Parts that multiply embeddings need them plain, and may
# sit on a plateau for several epochs before they take off.
baselines:
  - encoding: {min_count: 2, n_bins: 32}
    architecture: {d_embedding: 8, embedding_norm: true, dnn: {depth: 2, width: 64, dropout: 0.2}}
    recipe: {learning_rate: 0.004, embedding_l2: 600, value_dropout: 0.3, averaging: 4, patience: 12}
  # A baseline that names parts is for those alone. CIN finds third-order effects far more often without the norm.
  - encoding: {min_count: 2, n_bins: 32}
    architecture: {d_embedding: 8, dnn: {depth: 2, width: 64, dropout: 0.2}, operations: {cin: {}}}
    recipe: {learning_rate: 0.007, embedding_l2: 40, value_dropout: 0.3, averaging: 4, patience: 12}
