# Wide & Deep (Cheng et al., 2016)
architecture:
  operations:
    lr: {}
