# DeepFM (Guo et al., 2017)
architecture:
  operations:
    lr: {}
    bi_interaction: {}
