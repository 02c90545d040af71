#include "protobuf/message.h"

#include "protobuf/wire.h"

namespace ingest::message {

std::vector<Occurrences> split(const std::vector<Bytes>& messages, const std::vector<uint32_t>& numbers) {
    std::vector<Occurrences> fields(numbers.size());
    for (Occurrences& field : fields) field.offsets.push<int64_t>(0), field.firsts.push<int64_t>(0);
    for (Bytes in : messages) {
        while (!in.empty()) {
            const uint8_t* start = in.begin;
            wire::Field field = wire::read_field(in);
            const auto number = std::lower_bound(numbers.begin(), numbers.end(), field.tag >> 3);
            if (number == numbers.end() || *number != field.tag >> 3) continue;
            // A group's closing tag is as long as its opening one.
            if ((field.tag & 7) == wire::kGroup)
                field.bytes.end = std::max(field.bytes.begin, in.begin - (field.bytes.begin - start));
            Occurrences& found = fields[number - numbers.begin()];
            found.bytes.append(field.bytes);
            found.offsets.push<int64_t>(found.bytes.size());
        }
        for (Occurrences& field : fields) field.firsts.push<int64_t>(field.offsets.count<int64_t>() - 1);
    }
    return fields;
}

Buffer read_varints(Bytes run) {
    Buffer values;
    while (!run.empty()) values.push(wire::read_varint(run));
    return values;
}

}  // namespace ingest::message
