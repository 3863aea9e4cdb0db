# The inner-product neural network (Qu et al., 2016)
architecture:
  operations:
    inner_product: {}
