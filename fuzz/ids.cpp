// Fuzzes hashing and vocabularies against std::map. Each line of the input is a word.
#include "ids/ids.h"

#include <map>

#include "checks.h"

using namespace ingest;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    // Each word has a buffer of its own, so that a read past it is caught.
    std::vector<std::vector<uint8_t>> words;
    for (const uint8_t *at = data, *end = data + size; at < end; at += words.back().size() + 1)
        words.emplace_back(at, std::find(at, end, '\n'));

    std::map<std::vector<uint8_t>, int64_t> known;
    std::vector<std::string> vocabulary;
    for (size_t i = 1; i < words.size(); i += 2)
        if (known.emplace(words[i], vocabulary.size()).second)
            vocabulary.emplace_back(words[i].begin(), words[i].end());
    const uint64_t buckets = size % 4 == 3 ? uint64_t{1} << 62 : size % 4;
    const ids::Table table(vocabulary, buckets);
    for (const auto& word : words) {
        const Bytes bytes{word.data(), word.data() + word.size()};
        const int64_t other = buckets ? vocabulary.size() + ids::fingerprint(bytes) % buckets : ids::Table::kUnknown;
        require(table.id_of(bytes) == (known.count(word) ? known[word] : other));
    }
    return 0;
}
