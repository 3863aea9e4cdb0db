# xDeepFM (Lian et al., 2018)
architecture:
  operations:
    lr: {}
    cin: {depth: 2, n_maps: 8}
