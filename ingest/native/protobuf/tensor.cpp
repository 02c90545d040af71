#include "protobuf/tensor.h"

#include <optional>
#include <stdexcept>

#include "protobuf/wire.h"

namespace ingest::tensor {
namespace {

using namespace wire;

constexpr size_t kMostDimensions = 254;  // TensorFlow's own limit

// The bytes of one value (for a string, of its offset), and the list that holds values where tensor_content does not.
struct Layout {
    size_t width;
    uint32_t field;
    Type type;
};

constexpr uint32_t kBoolField = 11;

Layout layout_of(int32_t dtype) {
    switch (dtype) {
        case 1: return {4, 5, kFixed32};          // float32
        case 2: return {8, 6, kFixed64};          // float64
        case 3: return {4, 7, kVarint};           // int32
        case 4: case 6: return {1, 7, kVarint};   // uint8, int8
        case 5: case 17: return {2, 7, kVarint};  // int16, uint16
        case 7: return {8, 8, kSized};            // string
        case 9: return {8, 10, kVarint};          // int64
        case 10: return {1, kBoolField, kVarint};
        case 19: return {2, 13, kVarint};  // float16, as its bits
        case 22: return {4, 16, kVarint};  // uint32
        case 23: return {8, 17, kVarint};  // uint64
    }
    throw std::invalid_argument("tensors of this dtype cannot be read");
}

class Parser {
public:
    explicit Parser(const Spec& spec) : spec_(spec), layout_(layout_of(spec.dtype)), strings_(layout_.type == kSized) {
        if (strings_) out.offsets.push<int64_t>(0);
    }

    void add(size_t row, Bytes message) {
        const size_t values = out.values.size(), offsets = out.offsets.size();
        std::optional<Problem> problem;
        try {
            problem = read(message);
        } catch (Malformed) {
            problem = Problem::malformed;
        }
        if (problem) {
            out.values.resize(values), out.offsets.resize(offsets);
            out.faults.push_back({row, *problem, dtype_, shape_});
        }
        for (size_t i = 0; i < spec_.shape.size(); ++i) out.shapes.push<int64_t>(problem ? 0 : shape_[i]);
    }

    Parsed out;

private:
    std::optional<Problem> read(Bytes message) {
        const Bytes content = read_header(message);
        if (dtype_ != spec_.dtype) return dtype_ ? Problem::wrong_dtype : Problem::malformed;
        const auto fits = [](int64_t size, int64_t wanted) {
            return wanted == kAnySize ? size >= 0 && size <= INT32_MAX : size == wanted;
        };
        if (!std::equal(shape_.begin(), shape_.end(), spec_.shape.begin(), spec_.shape.end(), fits))
            return Problem::wrong_shape;
        // Sizes of 0 count as 1 here, since NumPy refuses a huge shape even where it is empty.
        uint64_t count = 1, bound = layout_.width;
        for (const int64_t size : shape_) {
            if (__builtin_mul_overflow(bound, uint64_t(std::max<int64_t>(size, 1)), &bound)) return Problem::too_large;
            count *= size;
        }
        if (bound > spec_.most_bytes) return Problem::too_large;
        admit(count * layout_.width);
        if (content.empty()) return strings_ ? read_string_list(message, count) : read_number_list(message, count);
        if (strings_) return read_string_content(content, count);
        if (content.size() != count * layout_.width) return Problem::wrong_count;
        out.values.append(content);
        return {};
    }

    // Notes the dtype and shape, and gives tensor_content.
    Bytes read_header(Bytes in) {
        Bytes content;
        dtype_ = 0;
        shape_.clear();
        while (!in.empty()) {
            Field field = read_field(in);
            if (field.tag == tag(1, kVarint)) dtype_ = static_cast<int32_t>(read_varint(field.bytes));
            if (field.tag == tag(2, kSized)) read_shape(field.bytes);
            if (field.tag == tag(4, kSized)) content = field.bytes;
        }
        return content;
    }

    void read_shape(Bytes in) {
        while (!in.empty()) {
            Field field = read_field(in);
            if (field.tag == tag(3, kVarint) && read_varint(field.bytes)) throw Malformed{};  // unknown_rank
            if (field.tag != tag(2, kSized)) continue;
            if (shape_.size() == kMostDimensions) throw Malformed{};
            shape_.push_back(0);
            while (!field.bytes.empty())
                if (Field size = read_field(field.bytes); size.tag == tag(1, kVarint))
                    shape_.back() = static_cast<int64_t>(read_varint(size.bytes));
        }
    }

    // A short list repeats its last value, and an empty one means zeros.
    std::optional<Problem> read_number_list(Bytes in, uint64_t count) {
        const size_t width = layout_.width, size = count * width;
        uint8_t* const values = out.values.room(size + sizeof(uint64_t));
        size_t filled = 0;
        while (!in.empty()) {
            Field field = read_field(in);
            if (field.tag != tag(layout_.field, layout_.type) && field.tag != tag(layout_.field, kSized)) continue;
            if (layout_.type != kVarint) {
                if (field.bytes.size() % width) throw Malformed{};
                if (field.bytes.size() > size - filled) return Problem::wrong_count;
                std::memcpy(values + filled, field.bytes.begin, field.bytes.size());
                filled += field.bytes.size();
                continue;
            }
            for (; !field.bytes.empty(); filled += width) {
                if (filled == size) return Problem::wrong_count;
                const uint64_t read = read_varint(field.bytes), value = layout_.field == kBoolField ? read != 0 : read;
                std::memcpy(values + filled, &value, sizeof value);
            }
        }
        if (!filled) std::memset(values, 0, size);
        else for (; filled < size; ++filled) values[filled] = values[filled - width];
        out.values.resize(out.values.size() + size);
        return {};
    }

    std::optional<Problem> read_string_list(Bytes in, uint64_t count) {
        Bytes last;
        while (!in.empty()) {
            const Field field = read_field(in);
            if (field.tag != tag(layout_.field, kSized)) continue;
            if (!count--) return Problem::wrong_count;
            add_string(last = field.bytes);
        }
        if (count && last.size() > spec_.most_bytes / count) return Problem::too_large;
        admit(count * (last.size() + layout_.width));
        while (count--) add_string(last);
        return {};
    }

    // All lengths, then all bytes.
    std::optional<Problem> read_string_content(Bytes in, uint64_t count) {
        Bytes lengths = in;
        for (uint64_t i = 0; i < count; ++i) read_varint(in, 5);
        while (count--) add_string(read_bytes(in, read_varint(lengths, 5)));
        return in.empty() ? std::nullopt : std::optional(Problem::wrong_count);
    }

    void add_string(Bytes value) {
        out.values.append(value);
        out.offsets.push<int64_t>(out.values.size());
    }

    void admit(uint64_t bytes) const {
        if (out.values.size() + out.offsets.size() + bytes > spec_.most_in_all) throw std::length_error("too large");
    }

    const Spec& spec_;
    const Layout layout_;
    const bool strings_;
    int32_t dtype_ = 0;
    std::vector<int64_t> shape_;
};

}  // namespace

Parsed parse(const std::vector<Bytes>& rows, const Spec& spec) {
    Parser parser(spec);
    size_t size = 0;
    for (const Bytes row : rows) size += row.size();
    parser.out.values.reserve(size);
    for (size_t row = 0; row < rows.size(); ++row) parser.add(row, rows[row]);
    return std::move(parser.out);
}

}  // namespace ingest::tensor
