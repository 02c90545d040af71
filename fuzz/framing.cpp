// TFRecord framing: spans must tile the data, whole or fed in steps, and be the same when it is cut at a record.

#include "core/crc32c.h"
#include "tfrecord/framing.h"

#include "checks.h"

using namespace ingest;

namespace {

constexpr uint64_t kLongest = 1 << 12;

void append_checksum(std::vector<uint8_t>& data, size_t from) {
    const uint32_t crc = crc32c({data.data() + from, data.data() + data.size()});
    const uint32_t masked = (crc >> 15 | crc << 17) + 0xA282EAD8;
    for (int shift = 0; shift < 32; shift += 8) data.push_back(masked >> shift);
}

// A fuzzer cannot guess checksums, so two byte values stand for a header and for the checksum of an open payload.
std::vector<uint8_t> expanded(const uint8_t* input, size_t size) {
    std::vector<uint8_t> data;
    std::vector<size_t> payloads{0};
    for (size_t i = 0; i < size; ++i) {
        if (input[i] == 0xFE && i + 2 < size) {
            const size_t start = data.size();
            data.insert(data.end(), {input[i + 1], 0, 0, 0, 0, 0, 0, 0});
            data[start + 1 + input[i + 2] % 7] = input[i + 2] / 7;
            append_checksum(data, start);
            payloads.push_back(data.size());
            i += 2;
        } else if (input[i] == 0xFF) {
            append_checksum(data, payloads.back());
            if (payloads.size() > 1) payloads.pop_back();
        } else {
            data.push_back(input[i]);
        }
    }
    return data;
}

// Where each span ends, doubled, plus one if it is damaged. `step` bytes are added whenever more are needed.
std::vector<size_t> ends(const std::vector<uint8_t>& data, size_t start, size_t size, size_t step) {
    std::vector<size_t> found;
    for (size_t have = std::min(start + step, size);;) {
        const std::vector<uint8_t> part(data.begin(), data.begin() + have);  // so that a read past it is seen
        const auto framed = tfrecord::frame({part.data(), part.data() + have}, start, SIZE_MAX, have == size, kLongest);
        const size_t first = found.size();
        for (size_t i = 0; i < framed.spans.count<Span>(); ++i) {
            const Span span = framed.spans.as<Span>()[i];
            require(span.start == start && span.size && start + span.size <= have);
            found.push_back(2 * (start += span.size));
        }
        for (const auto& damaged : framed.damaged) ++found.at(first + damaged.row);
        require(framed.next == start);
        if (!framed.needed) return require(start == size), found;
        require(framed.needed > have);
        have = std::min(framed.needed + step, size);
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* input, size_t size) {
    const std::vector<uint8_t> data = expanded(input, size);
    const Bytes bytes{data.data(), data.data() + data.size()};
    use_special_instructions(false);
    const uint32_t portable = crc32c(bytes);
    use_special_instructions(true);
    require(crc32c(bytes) == portable);
    require(tfrecord::find_header(bytes, size / 2).value_or(0) + 12 <= std::max<size_t>(data.size(), 12));

    const std::vector<size_t> whole = ends(data, 0, data.size(), data.size());
    require(ends(data, 0, data.size(), 64) == whole);
    if (whole.size() > 1) {
        const auto middle = whole.begin() + 1 + size % (whole.size() - 1);
        require(ends(data, 0, middle[-1] / 2, data.size()) == std::vector<size_t>(whole.begin(), middle));
    }
    return 0;
}
