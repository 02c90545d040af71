version: 1
features:
  train:
    type: image
    size: [32, 48]
    crop:
      type: random
      scale: [0.25, 1.0]
      ratio: [0.5, 2.0]
    flip: true
    resample: bicubic
    antialias: false
  test:
    type: image
    size: [8, 8]
    crop: {type: center, fraction: 0.75}
    layout: CHW
    dtype: float16
    mean: [0.5, 0.25, 0.0]
    std: [0.5]
  mask:
    type: image
    size: [8, 8]
    mode: P
    crop:
      type: random
      scale: [0.08, 1.0]
      ratio: [0.75, 1.3333333333333333]
  depth: {type: image, mode: L, dtype: uint16}
  dense:
    type: stack
    names: [a, b]
    dtype: float32
    default: 0.0
  sparse:
    type: stack
    names: [c, d]
    dtype: {type: hashed, buckets: 1000}
    default: ''
  user: {type: hashed, buckets: 1099511627776, default: '-1', key: user/id}
  city:
    type: lookup
    vocabulary:
    - Oslo
    - '007'
    - 7
    - !!binary |
      /w==
    oov_buckets: 0
    nullable: true
  words:
    type: ragged
    dtype:
      type: lookup
      vocabulary: ['no', 'yes']
    default: []
