// Fuzzes the parser of serialized tensors, and the splitter of other messages.
// The input is a dtype, a rank and three sizes, one byte each, and then a message. No seeds are needed.
#include "protobuf/tensor.h"

#include <stdexcept>

#include "protobuf/message.h"
#include "protobuf/wire.h"
#include "checks.h"

using namespace ingest;

namespace {

constexpr size_t kHeader = 5;
constexpr struct {
    int32_t number;
    size_t width;  // 0 for strings
} kDtypes[] = {{1, 4}, {2, 8},  {3, 4},  {4, 1},  {5, 2},  {6, 1}, {7, 0},
               {9, 8}, {10, 1}, {17, 2}, {19, 2}, {22, 4}, {23, 8}};
constexpr int64_t kSizes[] = {0, 1, 2, 3, 5, 8, 64, 4096, -1, -2, INT32_MAX, INT64_MAX, INT64_MIN};

// Rows agree in what they hold, whatever came before them, and the buffers hold what the shapes say.
void check_tensors(const std::vector<Bytes>& rows, const tensor::Spec& spec, size_t width) {
    const tensor::Parsed parsed = tensor::parse(rows, spec);
    const size_t rank = spec.shape.size();
    require(parsed.shapes.count<int64_t>() == rows.size() * rank);
    std::vector<bool> faulty(rows.size());
    for (const auto& fault : parsed.faults) faulty.at(fault.row) = true;
    require(faulty.front() == faulty.back());
    size_t total = 0;
    for (size_t row = 0; row < rows.size(); ++row) {
        size_t count = !faulty[row];
        for (size_t i = 0; i < rank; ++i) count *= parsed.shapes.as<int64_t>()[row * rank + i];
        total += count;
    }
    if (width) return require(parsed.values.size() == total * width);
    const int64_t* offsets = parsed.offsets.as<int64_t>();
    require(parsed.offsets.count<int64_t>() == total + 1 && std::is_sorted(offsets, offsets + total + 1));
    require(static_cast<size_t>(offsets[total]) == parsed.values.size());
}

void check_fields(Bytes body) {
    for (const auto& field : message::split({body}, {1, 2, 3, 8, 16})) {
        require(field.bytes.size() <= body.size());
        require(field.firsts.as<int64_t>()[1] + 1 == static_cast<int64_t>(field.offsets.count<int64_t>()));
        message::read_varints({field.bytes.data(), field.bytes.data() + field.bytes.size()});
    }
}

Bytes bytes_of(const std::vector<uint8_t>& data) { return {data.data(), data.data() + data.size()}; }

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < kHeader) return 0;
    const auto dtype = kDtypes[data[0] % std::size(kDtypes)];
    tensor::Spec spec{dtype.number, {}, 1 << 16, 1 << 17};
    // The same message behind a dtype and shape that fit reaches the values at once.
    std::vector<uint8_t> fitted{0x08, static_cast<uint8_t>(dtype.number)};
    for (size_t i = 0; i < data[1] % 4u; ++i) {
        const int64_t length = kSizes[data[2 + i] % std::size(kSizes)];
        spec.shape.push_back(data[2 + i] < 128 && length >= 0 && length <= INT32_MAX ? length : tensor::kAnySize);
        fitted.insert(fitted.end(), {0x12, 13, 0x12, 11, 0x08});
        for (int shift = 0; shift < 64; shift += 7)
            fitted.push_back((uint64_t(length) >> shift & 0x7F) | (shift < 63 ? 0x80 : 0));
    }
    const Bytes body{data + kHeader, data + size};
    fitted.insert(fitted.end(), body.begin, body.end);
    fitted.shrink_to_fit();
    try {
        check_tensors({bytes_of(fitted), body, bytes_of(fitted)}, spec, dtype.width);
        check_fields(body);
    } catch (const std::length_error&) {
    } catch (wire::Malformed) {
    }
    return 0;
}
