# AutoInt+ (Song et al., 2019)
architecture:
  operations:
    attention: {depth: 2, n_heads: 2, d_head: 8}
