#include "tfrecord/example_wire.h"
#include "tfrecord/key_table.h"

namespace ingest::example {
namespace {

struct TextCounter : Counter {
    bool text;

    void blob(Bytes value) {
        ++count;
        text = text && is_utf8(value) && value.view().find('\0') == std::string_view::npos;
    }
};

void note_item(Sighting& seen, Bytes feature, size_t row) {
    const auto note_kind = [&](Kind kind) {
        int64_t& first_row = seen.first_row[static_cast<int>(kind)];
        if (first_row < 0) first_row = static_cast<int64_t>(row);
    };
    if (uint64_t word; is_usual_int(feature, word)) return note_kind(Kind::ints);
    if (is_usual_float(feature)) return note_kind(Kind::floats);
    const Values values(feature);
    note_kind(values.kind);
    if (values.kind == Kind::none) return;
    TextCounter counter{{}, seen.text};
    values.read(counter);
    seen.single &= counter.count == 1;
    seen.text = counter.text;
}

struct Entry {
    Section section;
    Bytes key, value;
};

}  // namespace

Observed observe(const std::vector<Bytes>& rows, size_t most_features) {
    Observed out;
    Walker walker(false);
    KeyTable keys[2];
    std::vector<size_t> feature_of[2], last_row;
    std::vector<Entry> entries;
    for (size_t row = 0; row < rows.size(); ++row) {
        entries.clear();
        try {
            // The whole record is checked first, so that a malformed one leaves no trace.
            const bool unknown = walker.walk(rows[row], [&](Section section, Bytes key, Bytes value) {
                check_key(key);
                check_value(section, value);
                entries.push_back({section, key, value});
            });
            if (unknown && entries.empty()) out.foreign.push_back(row);
        } catch (const wire::Malformed&) {
            out.malformed.push_back(row);
            continue;
        }
        // Backwards, because the last entry of a key is the one that counts.
        for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
            uint32_t id = keys[entry->section].find(entry->key);
            if (id == KeyTable::kMissing) {
                if (out.features.size() > most_features) return out;
                id = keys[entry->section].add(entry->key.view());
                feature_of[entry->section].push_back(out.features.size());
                out.features.push_back({std::string(entry->key.view()), entry->section == kLists});
                last_row.push_back(SIZE_MAX);
            }
            const size_t feature = feature_of[entry->section][id];
            if (std::exchange(last_row[feature], row) == row) continue;
            Sighting& seen = out.features[feature];
            if (!seen.steps) note_item(seen, entry->value, row);
            else each_member(entry->value, [&](Bytes step) { note_item(seen, step, row); });
        }
    }
    return out;
}

}  // namespace ingest::example
