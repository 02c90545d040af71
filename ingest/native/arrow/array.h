// Builds Arrow arrays from the buffers that parsers fill, and exports them to pyarrow without a copy.
#pragma once

#include <stdexcept>

#include "arrow/c_data.h"
#include "core/buffer.h"

namespace ingest::arrow {

// An array's memory in Arrow's layout. It has no type: the importer supplies that.
struct Array {
    size_t length = 0;
    size_t null_count = 0;
    std::vector<Buffer> buffers;  // The first is the validity bitmap. The null type has no buffers.
    std::vector<Array> children;

    // `indexes` holds distinct int64 positions.
    void set_nulls(const Buffer& indexes);
};

// Thrown when a column needs offsets that do not fit 32 bits.
struct TooLarge : std::overflow_error {
    TooLarge() : std::overflow_error("the offsets of a column do not fit 32 bits") {}
};

Array nulls(size_t length);
Array primitives(size_t length, Buffer values);
// `offsets` holds int64 values. They are narrowed to int32 unless `large` is set.
Array strings(Buffer offsets, Buffer bytes, bool large);
Array lists(Buffer offsets, Array items);
Array fixed_size_lists(size_t length, Array items);

// Converts each `From` in `values` with `convert`.
template <class From, class Convert>
Buffer converted(const Buffer& values, Convert convert) {
    using To = decltype(convert(From{}));
    const size_t count = values.count<From>();
    Buffer result = Buffer::of_size(count * sizeof(To));
    std::transform(values.as<From>(), values.as<From>() + count, result.as<To>(), convert);
    return result;
}

// One bit for each `From` in `values`, set where the value is not 0.
template <class From>
Buffer packed_bits(const Buffer& values) {
    const size_t count = values.count<From>();
    Buffer bits = Buffer::of_size((count + 7) / 8);
    std::memset(bits.data(), 0, bits.size());
    for (size_t i = 0; i < count; ++i) bits.data()[i / 8] |= (values.as<From>()[i] != 0) << i % 8;
    return bits;
}

// The columns of one batch, ready to be imported. Each is exported on its own, because pyarrow frees an imported
// struct only as a whole: a user who kept the labels would keep the images too.
class ExportedColumns {
public:
    explicit ExportedColumns(std::vector<Array> columns);
    ExportedColumns(ExportedColumns&&) = default;
    ExportedColumns(const ExportedColumns&) = delete;
    ~ExportedColumns();

    std::vector<uintptr_t> addresses() const;

private:
    ExportedColumns() = default;

    std::vector<CArray> columns_;
};

}  // namespace ingest::arrow
