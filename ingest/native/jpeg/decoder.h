// Decodes a part of a common JPEG file to exactly the pixels that libjpeg-turbo gives for that part of the whole.
//
// It exists for speed. It has no verdict of its own on a file: whatever it declines is decoded by libjpeg-turbo.
#pragma once

#include <memory>

#include "jpeg/header.h"
#include "jpeg/huffman.h"

namespace ingest::jpeg {

// A box inside the picture after each of its sides has been divided by `shrink`, which is 1, 2, 4 or 8, and rounded up.
struct Part {
    size_t shrink;
    size_t top, left, height, width;
};

// One decoder serves many files in turn, and keeps their Huffman tables for as long as they stay the same.
class Decoder {
public:
    // Writes the part's pixels, as grey, RGB or RGBA for 1, 3 or 4 `channels`. It gives false if it meets anything
    // irregular. It decodes nothing below the part, so there it only finds a wrong marker or a missing end.
    bool decode(const Header& header, const Part& part, size_t channels, uint8_t* out);

private:
    std::unique_ptr<HuffmanTable[]> tables_{new HuffmanTable[2 * kMaxComponents]};
};

}  // namespace ingest::jpeg
