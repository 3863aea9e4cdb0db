# FGCNN with its IPNN classifier (Liu et al., 2019)
architecture:
  fgcnn: {depth: 2, recombination_depth: 1, kernel: 3, n_filters: 4, n_new_maps: 1, own_table: true}
  operations:
    inner_product: {}
