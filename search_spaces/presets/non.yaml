# Network On Network (Luo et al., 2020)
architecture:
  fieldwise: {depth: 1, width: 16, gate: learned}
  operations:
    lr: {}
    bi_interaction: {}
    attention: {depth: 1, n_heads: 2, d_head: 8}
  fusion: {depth: 1, width: 64}
recipe:
  auxiliary_weight: 0.1
