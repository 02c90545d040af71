#include "jpeg/header.h"

#include <algorithm>
#include <numeric>

namespace ingest::jpeg {
namespace {

constexpr uint8_t kBaselineFrame = 0xC0, kExtendedFrame = 0xC1, kHuffmanTables = 0xC4, kQuantisationTables = 0xDB;
constexpr uint8_t kRestartInterval = 0xDD, kComment = 0xFE;
constexpr uint8_t kFirstApplication = 0xE0, kJfif = 0xE0, kProfile = 0xE2, kAdobe = 0xEE;
constexpr size_t kTableSlots = 4;

size_t big_endian(const uint8_t* at) { return at[0] << 8 | at[1]; }
bool starts_with(Bytes body, std::string_view name) { return body.view().substr(0, name.size()) == name; }

// Each method takes the body of one segment, and says whether it is regular.
class HeaderReader {
public:
    bool read(uint8_t code, Bytes body) {
        switch (code) {
            case kBaselineFrame:
            case kExtendedFrame: return frame_.begin == nullptr && read_frame(frame_ = body);
            case kHuffmanTables: return read_huffman_tables(body);
            case kQuantisationTables: return read_quantisation_tables(body);
            case kRestartInterval:
                if (body.size() == 2) header.restart_interval = big_endian(body.begin);
                return body.size() == 2;
            case kJfif: return body.size() < 14 || !starts_with(body, "JFIF") || body.begin[5] == 1;  // Its version.
            case kProfile: return body.size() < 14 || !starts_with(body, "ICC_PROFILE") || read_profile_part(body);
            case kAdobe:  // Its last byte is 1 where colour is stored as YCbCr.
                if (body.size() >= 12 && starts_with(body, "Adobe")) may_be_rgb_ |= body.begin[11] != 1;
                return true;
            case kStartOfScan: return frame_.begin && profile_parts_read_ == profile_parts_ && read_scan(body);
            default: return (code & 0xF0) == kFirstApplication || code == kComment;
        }
    }

    Header header;

private:
    // A frame has the precision, the sides and a count, and then an id, a sampling and a table for each component.
    uint8_t id_of(size_t component) const { return frame_.begin[6 + 3 * component]; }
    uint8_t sampling_of(size_t component) const { return frame_.begin[7 + 3 * component]; }
    uint8_t table_of(size_t component) const { return frame_.begin[8 + 3 * component]; }

    bool read_frame(Bytes body) {
        if (body.size() < 9 || body.begin[0] != 8 || body.size() != 6 + 3u * body.begin[5]) return false;
        header.height = big_endian(body.begin + 1), header.width = big_endian(body.begin + 3);
        header.component_count = body.begin[5];
        constexpr size_t kLongestSide = 65500;  // This is libjpeg's limit.
        if (!header.height || !header.width || std::max(header.height, header.width) > kLongestSide) return false;
        const uint8_t luma = sampling_of(0);
        if (luma != 0x11 && luma != 0x21 && luma != 0x22) return false;
        for (Component& component : header.components) component.across = component.down = 1;
        if (header.component_count == 1) return true;  // The MCU of a lone component is one block, whatever it says.
        header.components[0].across = luma >> 4, header.components[0].down = luma & 15;
        if (header.component_count != 3 || sampling_of(1) != 0x11 || sampling_of(2) != 0x11) return false;
        may_be_rgb_ |= id_of(0) == 'R';
        return id_of(0) != id_of(1) && id_of(0) != id_of(2) && id_of(1) != id_of(2);
    }

    // A colour profile is not used, but libjpeg-turbo warns of one whose parts are not numbered properly.
    bool read_profile_part(Bytes body) {
        if (!profile_parts_read_) profile_parts_ = body.begin[13];
        return body.size() > 14 && body.begin[12] == ++profile_parts_read_ && body.begin[13] == profile_parts_;
    }

    bool read_huffman_tables(Bytes body) {
        while (body.size() >= 17) {
            const size_t is_ac = body.begin[0] >> 4, slot = body.begin[0] & 15;
            const size_t symbols = std::accumulate(body.begin + 1, body.begin + 17, size_t{0});
            if (is_ac > 1 || slot >= kTableSlots || symbols > 256 || body.size() < 17 + symbols) return false;
            codes_[is_ac][slot] = {body.begin + 1, body.begin + 17 + symbols};
            body.begin += 17 + symbols;
        }
        return body.empty();
    }

    bool read_quantisation_tables(Bytes body) {
        for (; body.size() >= 65 && body.begin[0] < kTableSlots; body.begin += 65)
            factors_[body.begin[0]] = body.begin + 1;
        return body.empty();
    }

    bool read_scan(Bytes body) {
        const size_t count = header.component_count;
        if (body.size() != 4 + 2 * count || body.begin[0] != count || (count > 1 && may_be_rgb_)) return false;
        for (size_t index = 0; index < count; ++index) {
            const size_t id = body.begin[1 + 2 * index], dc = body.begin[2 + 2 * index] >> 4,
                         ac = body.begin[2 + 2 * index] & 15;
            if (id != id_of(index) || std::max<size_t>({dc, ac, table_of(index)}) >= kTableSlots) return false;
            Component& component = header.components[index];
            component.factors = factors_[table_of(index)];
            component.dc_codes = codes_[0][dc], component.ac_codes = codes_[1][ac];
            if (!component.factors || component.dc_codes.empty() || component.ac_codes.empty()) return false;
        }
        return body.end[-3] == 0 && body.end[-2] == 63 && body.end[-1] == 0;  // All bits of all coefficients.
    }

    Bytes frame_;
    Bytes codes_[2][kTableSlots];
    const uint8_t* factors_[kTableSlots] = {};
    size_t profile_parts_ = 0, profile_parts_read_ = 0;
    bool may_be_rgb_ = false;
};

}  // namespace

std::optional<Header> read_header(Bytes file) {
    if (file.size() < 2 || file.begin[0] != kMarker || file.begin[1] != kStartOfImage) return std::nullopt;
    HeaderReader reader;
    for (Bytes rest{file.begin + 2, file.end}; rest.size() >= 4 && rest.begin[0] == kMarker;) {
        const uint8_t code = rest.begin[1];
        const size_t size = 2 + big_endian(rest.begin + 2);
        if (size < 4 || size > rest.size() || !reader.read(code, {rest.begin + 4, rest.begin + size})) break;
        rest.begin += size;
        if (code != kStartOfScan) continue;
        reader.header.scan = rest;
        return reader.header;
    }
    return std::nullopt;
}

}  // namespace ingest::jpeg
