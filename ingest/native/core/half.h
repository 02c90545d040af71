// The float16 type, which C++17 lacks.
#pragma once

#include <cmath>
#include <cstdint>

namespace ingest {

// The bits of the float16 nearest to `value`. A tie goes to the even neighbour.
inline uint16_t to_half(double value) {
    const uint16_t sign = std::signbit(value) << 15;
    const double magnitude = std::fabs(value);
    if (std::isnan(value)) return sign | 0x7E00;
    if (magnitude >= 65520) return sign | 0x7C00;
    const int exponent = magnitude < 0x1p-14 ? -14 : std::ilogb(magnitude);
    // The significand's leading 1 is added to the exponent field, as is a carry from rounding up.
    return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(magnitude, 10 - exponent)));
}

}  // namespace ingest
