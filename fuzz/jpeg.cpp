// Fuzzes the JPEG decoder. The first six bytes choose the scale, the channels and a part, and the rest is the file.
#include "checks.h"
#include "jpeg/decoder.h"
#include "jpeg/scan.h"

using namespace ingest;
using namespace ingest::jpeg;

namespace {

// No coefficients, however absurd, may make the pixels depend on the processor.
template <size_t kSide>
void check_transforms_agree(Bytes data) {
    BlockPair blocks[2], factors;
    std::memcpy(blocks[0].values, data.end - std::min<size_t>(data.size(), 256), std::min<size_t>(data.size(), 256));
    for (size_t i = 0; i < std::min<size_t>(data.size(), 64); ++i)
        factors.values[kPlaces[i]] = factors.values[kPlaces[i] + 8] = data.begin[i];
    blocks[1] = blocks[0];
    uint8_t levels[2][2 * kSide * kSide];
    inverse_dct<kSide>(Portable{}, blocks[0], factors, levels[0], 2 * kSide);
    with_best_instructions([&](auto best) { inverse_dct<kSide>(best, blocks[1], factors, levels[1], 2 * kSide); });
    require(std::memcmp(levels[0], levels[1], sizeof levels[0]) == 0);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    if (size < 6) return 0;
    const Bytes file{data + 6, data + size};
    check_transforms_agree<8>(file);
    check_transforms_agree<4>(file);
    const auto header = read_header(file);
    if (!header || header->height * header->width > 1 << 16) return 0;

    Choices choices{{data, data + 6}};
    const size_t shrink = 1 << choices.below(4), channels = "\1\3\4"[choices.below(3)];
    const Part whole{shrink, 0, 0, (header->height + shrink - 1) / shrink, (header->width + shrink - 1) / shrink};
    Part part{shrink, choices.below(whole.height), choices.below(whole.width), 0, 0};
    part.height = 1 + choices.below(whole.height - part.top), part.width = 1 + choices.below(whole.width - part.left);

    // The part is decoded with tables that are left from earlier inputs, and must not be any different for that.
    static Decoder used_decoder;
    std::vector<uint8_t> all(whole.height * whole.width * channels), some(part.height * part.width * channels);
    const bool has_part = used_decoder.decode(*header, part, channels, some.data());
    if (!Decoder().decode(*header, whole, channels, all.data())) return 0;
    require(has_part);
    for (size_t y = 0, row = part.width * channels; y < part.height; ++y)
        require(std::memcmp(&some[y * row], &all[((part.top + y) * whole.width + part.left) * channels], row) == 0);
    return 0;
}
