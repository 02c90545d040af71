#include "ids/ids.h"

namespace ingest::ids {

Table::Table(std::vector<std::string> words, uint64_t buckets) : words_(std::move(words)), buckets_(buckets) {
    // At most half of the slots are used, so a search soon meets an empty one.
    while (mask_ < 2 * words_.size()) mask_ = 2 * mask_ + 1;
    slots_.resize(mask_ + 1);
    for (size_t id = 0; id < words_.size(); ++id) {
        const uint64_t hash = fingerprint(bytes_of(words_[id]));
        size_t at = hash & mask_;
        while (slots_[at].id != kUnknown) at = (at + 1) & mask_;
        slots_[at] = {hash, static_cast<int64_t>(id)};
    }
}

}  // namespace ingest::ids
