// Serialized tensors: the TensorProto messages that tf.io.serialize_tensor and tf.make_tensor_proto write.
#pragma once

#include "core/buffer.h"

namespace ingest::tensor {

constexpr int64_t kAnySize = -1;

struct Spec {
    int32_t dtype;               // TensorFlow's number for it
    std::vector<int64_t> shape;  // may hold kAnySize
    uint64_t most_bytes;         // in one tensor. A few bytes can stand for any number of equal values.
    uint64_t most_in_all;        // more is a std::length_error
};

enum class Problem { malformed, wrong_dtype, wrong_shape, wrong_count, too_large };

struct Fault {
    size_t row;
    Problem problem;
    int32_t dtype;
    std::vector<int64_t> shape;
};

// A faulty row has no values, and a shape of zeros.
struct Parsed {
    Buffer values;   // all rows' end to end; a bool takes a byte
    Buffer offsets;  // for strings: int64, where each starts in `values`, and the end
    Buffer shapes;   // int64, one for each row and dimension
    std::vector<Fault> faults;
};

// Throws std::invalid_argument for a dtype that is not a real number, a bool or a string.
Parsed parse(const std::vector<Bytes>& rows, const Spec& spec);

}  // namespace ingest::tensor
