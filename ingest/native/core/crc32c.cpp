#include "core/crc32c.h"

#include <atomic>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_WORD _mm_crc32_u64
#define CRC_BYTE _mm_crc32_u8
#define CRC_AVAILABLE (__builtin_cpu_init(), __builtin_cpu_supports("sse4.2"))
#elif defined(__aarch64__) && (defined(__linux__) || defined(__APPLE__))
#ifdef __clang__
#define CRC_TARGET __attribute__((target("crc")))
#define CRC_WORD __builtin_arm_crc32cd
#define CRC_BYTE __builtin_arm_crc32cb
#else
#define CRC_TARGET __attribute__((target("+crc")))
#define CRC_WORD __builtin_aarch64_crc32cx
#define CRC_BYTE __builtin_aarch64_crc32cb
#endif
#ifdef __APPLE__
#define CRC_AVAILABLE true
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#define CRC_AVAILABLE (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif
#endif

namespace ingest {
namespace {

constexpr uint32_t kPolynomial = 0x82F63B78;
constexpr size_t kLane = 192, kAhead = 4096;

struct Tables {
    uint32_t byte[8][256];  // [n][b]: the effect of byte b when n zero bytes follow it
    uint32_t lane[4][256];  // the effect of kLane zero bytes on each byte of the state

    Tables() {
        for (uint32_t b = 0; b < 256; ++b) {
            uint32_t state = b;
            for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ (state & 1 ? kPolynomial : 0);
            byte[0][b] = state;
        }
        for (uint32_t b = 0; b < 256; ++b) {
            for (int n = 1; n < 8; ++n) byte[n][b] = after_zeros(byte[0][b], n);
            for (int n = 0; n < 4; ++n) lane[n][b] = after_zeros(b << 8 * n, kLane);
        }
    }

    uint32_t after_zeros(uint32_t state, size_t count) const {
        while (count--) state = state >> 8 ^ byte[0][state & 0xFF];
        return state;
    }

    uint32_t after_lane(uint64_t state) const {
        return lane[0][state & 0xFF] ^ lane[1][state >> 8 & 0xFF] ^ lane[2][state >> 16 & 0xFF] ^ lane[3][state >> 24];
    }
};

const Tables tables;

uint32_t portable(uint32_t state, const uint8_t* at, size_t size) {
    for (; size >= 8; at += 8, size -= 8) {
        const uint64_t word = load<uint64_t>(at) ^ state;
        state = 0;
        for (int n = 0; n < 8; ++n) state ^= tables.byte[7 - n][word >> 8 * n & 0xFF];
    }
    while (size--) state = state >> 8 ^ tables.byte[0][(state ^ *at++) & 0xFF];
    return state;
}

#ifdef CRC_TARGET
CRC_TARGET uint32_t special(uint32_t start, const uint8_t* at, size_t size) {
    uint64_t state = start;
    // The instruction takes three cycles but a new one starts every cycle, so run three lanes.
    for (; size >= 3 * kLane; at += 3 * kLane, size -= 3 * kLane) {
        uint64_t second = 0, third = 0;
        // The processor's own prefetching does not follow lanes this short.
        for (size_t i = kAhead; i < kAhead + 3 * kLane; i += 64) __builtin_prefetch(at + i);
        for (size_t i = 0; i < kLane; i += 8) {
            state = CRC_WORD(state, load<uint64_t>(at + i));
            second = CRC_WORD(second, load<uint64_t>(at + kLane + i));
            third = CRC_WORD(third, load<uint64_t>(at + 2 * kLane + i));
        }
        state = tables.after_lane(tables.after_lane(state) ^ second) ^ third;
    }
    for (; size >= 8; at += 8, size -= 8) state = CRC_WORD(state, load<uint64_t>(at));
    while (size--) state = CRC_BYTE(static_cast<uint32_t>(state), *at++);
    return static_cast<uint32_t>(state);
}
const auto fastest = CRC_AVAILABLE ? special : portable;
#else
const auto fastest = portable;
#endif

std::atomic<decltype(&portable)> chosen{fastest};

}  // namespace

uint32_t crc32c(Bytes data, uint32_t before) {
    return ~chosen.load(std::memory_order_relaxed)(~before, data.begin, data.size());
}

bool use_special_instructions(bool wanted) {
    chosen = wanted ? fastest : portable;
    return chosen != portable;
}

}  // namespace ingest
