#include "jpeg/scan.h"

namespace ingest::jpeg {

Scan::Scan(const Header& header, const ComponentTables* tables, size_t mcu_count)
    : header_(header),
      tables_(tables),
      mcu_count_(mcu_count),
      interval_(header.restart_interval ? header.restart_interval : mcu_count) {
    // The end is checked only after each MCU, which has at most 6 blocks of 64 symbols of under 4 bytes.
    constexpr size_t kOverrun = 6 * 64 * 4 + sizeof(uint64_t);
    data_.reserve(header.scan.size() + kOverrun);
    for (Bytes rest = header.scan;;) {
        const auto* const marker = static_cast<const uint8_t*>(std::memchr(rest.begin, kMarker, rest.size()));
        if (!marker || marker + 1 == rest.end) throw Irregular{};
        const uint8_t code = marker[1];
        data_.append({rest.begin, code ? marker : marker + 1});
        rest.begin = marker + 2;
        if (!code) continue;
        if (code != kEndOfImage && code != kFirstRestart + segment_ends_.size() % 8) throw Irregular{};
        segment_ends_.push_back(data_.size());
        if (code == kEndOfImage) break;
    }
    if (segment_ends_.size() != (mcu_count + interval_ - 1) / interval_) throw Irregular{};
    std::memset(data_.room(kOverrun), 0, kOverrun);
    start_segment(0);
}

}  // namespace ingest::jpeg
