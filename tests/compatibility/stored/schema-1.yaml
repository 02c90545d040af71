version: 1
features:
  label: int64
  seen: timestamp[ms, tz=UTC]
  'no': {dtype: string, default: '007'}
  mark:
    dtype: binary
    default: !!binary |
      /wA=
  box:
    dtype: float32
    shape: [2, 2]
    nullable: true
    key: image/box
  tokens: {type: ragged, dtype: int32}
  points:
    type: ragged
    dtype: float32
    shape: [3]
  clicks:
    type: steps
    feature: {type: ragged, dtype: int64}
    required: true
  pixels:
    type: raw
    dtype: uint16
    shape: [null, 4]
    byte_order: big
    compression: zlib
  embedding:
    type: tensor
    dtype: float16
    shape: [8]
    nullable: true
  frames:
    type: steps
    feature:
      type: image
      size: [32, 48]
      mode: L
  crops:
    type: ragged
    dtype: {type: image}
  tags: {type: columns, start: 1, stop: -2, dtype: string, default: ''}
  values:
    type: rest
    dtype: float32
    default: 0.0
    names: [a, b]
  message:
    type: nested
    dtype:
      struct:
        name: string
        counts:
          map:
          - string
          - {list: int32}
