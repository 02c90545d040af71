// The header of a JPEG file of the common kind. Such a file has 8 bits and one Huffman-coded scan, and is grey, or
// YCbCr at 4:4:4, 4:2:2 or 4:2:0.
#pragma once

#include <optional>

#include "core/bytes.h"

namespace ingest::jpeg {

constexpr uint8_t kMarker = 0xFF, kFirstRestart = 0xD0, kStartOfImage = 0xD8, kEndOfImage = 0xD9, kStartOfScan = 0xDA;
constexpr size_t kMaxComponents = 3;

struct Component {
    size_t across, down;     // Its blocks in each MCU, which is the tile that holds some blocks of every component.
    const uint8_t* factors;  // The 64 quantisation factors, in zigzag order.
    Bytes dc_codes, ac_codes;  // Huffman tables: the number of codes of each length from 1 to 16, and then the symbols.
};

struct Header {
    size_t height = 0, width = 0;
    size_t component_count = 0;
    Component components[kMaxComponents] = {};
    size_t restart_interval = 0;  // In MCUs, or 0 if the scan has no restart markers.
    Bytes scan;                   // It runs to the end of the file.
};

// Gives nothing for a file of another kind, or with anything irregular in its header.
std::optional<Header> read_header(Bytes file);

}  // namespace ingest::jpeg
