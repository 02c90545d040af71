// What the bytes of an Example or SequenceExample mean, by protobuf's rules for maps and oneofs.
#pragma once

#include <deque>
#include <string>

#include "protobuf/wire.h"
#include "tfrecord/example.h"

namespace ingest::example {

constexpr uint32_t kFirst = wire::tag(1, wire::kSized), kSecond = wire::tag(2, wire::kSized);

inline Kind kind_of(uint32_t tag) {
    return (tag & 7) == wire::kSized && tag >> 3 <= 3 ? static_cast<Kind>(tag >> 3) : Kind::none;
}

// A sink is an object with the methods `blob`, `floats` and `varints`. This one checks and counts the values.
struct Counter {
    size_t count = 0;

    void blob(Bytes) { ++count; }
    void floats(Bytes run) { count += run.size() / 4; }
    void varints(Bytes run) { wire::each_varint(run, [&](uint64_t) { ++count; }); }
};

template <class Sink>
void read_list(Kind kind, Bytes list, Sink& sink) {
    while (!list.empty()) {
        const auto [tag, bytes] = wire::read_field(list);
        if (kind == Kind::bytes && tag == kFirst) {
            sink.blob(bytes);
        } else if (kind == Kind::floats && (tag == kFirst || tag == wire::tag(1, wire::kFixed32))) {
            if (bytes.size() % 4) throw wire::Malformed{};
            sink.floats(bytes);
        } else if (kind == Kind::ints && (tag == kFirst || tag == wire::tag(1, wire::kVarint))) {
            sink.varints(bytes);
        }
    }
}

// A Feature's values. Lists of one kind add up, and another kind replaces those before it.
struct Values {
    Kind kind = Kind::none;
    Bytes lists;

    explicit Values(Bytes feature) : lists(feature) {
        for (Bytes rest = feature; !rest.empty();) {
            const uint8_t* start = rest.begin;
            const Kind next = kind_of(wire::read_field(rest).tag);
            if (next == Kind::none || next == kind) continue;
            lists.end = start;
            count();
            kind = next;
            lists = {start, feature.end};
        }
    }

    template <class Sink>
    void read(Sink& sink) const {
        for (Bytes rest = lists; !rest.empty();) {
            const wire::Field field = wire::read_field(rest);
            if (kind_of(field.tag) == kind && kind != Kind::none) read_list(kind, field.bytes, sink);
        }
    }

    size_t count() const {
        Counter counter;
        read(counter);
        return counter.count;
    }
};

// Calls `visit` with each message in a repeated field number 1.
template <class Visit>
inline void each_member(Bytes message, Visit visit) {
    while (!message.empty()) {
        const wire::Field field = wire::read_field(message);
        if (field.tag == kFirst) visit(field.bytes);
    }
}

// One int of up to 8 bytes, encoded as every writer does it. It is read with no loop.
inline bool is_usual_int(Bytes feature, uint64_t& word) {
    const uint64_t size = feature.size() - 4;
    if (size - 1 >= 8 || load<uint32_t>(feature.begin) != 0x000A021A + size * 0x01000100) return false;
    const uint64_t mask = first_bytes(size);
    word = load<uint64_t>(feature.begin + 4) & mask;
    return (word & kHighBits) == (mask >> 8 & kHighBits);
}

inline bool is_usual_float(Bytes feature) { return feature.size() == 8 && load<uint32_t>(feature.begin) == 0x040A0612; }

// One bytes value of under 126 bytes, encoded as every writer does it. It starts 4 bytes into the feature.
inline bool is_usual_blob(Bytes feature) {
    const uint64_t size = feature.size() - 4;
    return size < 126 && load<uint32_t>(feature.begin) == 0x000A020A + size * 0x01000100;
}

// Checks a map value that nobody reads: bytes that protobuf refuses are refused here too.
inline void check_value(Section section, Bytes value) {
    uint64_t word;
    if (section == kLists) each_member(value, [](Bytes step) { Values(step).count(); });
    else if (!is_usual_int(value, word) && !is_usual_float(value)) Values(value).count();
}

inline void check_key(Bytes key) {
    const bool is_short_ascii = key.size() - 1 < 8 && !(load<uint64_t>(key.begin) & first_bytes(key.size()) & kHighBits);
    if (!is_short_ascii && !is_utf8(key)) throw wire::Malformed{};
}

class Walker {
public:
    // Unless `lists_expected`, a second field that is no FeatureLists is just an unknown field.
    explicit Walker(bool lists_expected) : lists_expected_(lists_expected) {}

    // Calls `visit(section, key, value)` for each map entry, and says whether it met unknown fields.
    template <class Visit>
    INLINE bool walk(Bytes record, Visit visit) {
        return walk(record, visit, take_none);
    }

    // The same, but before each entry of the context, `take(at, end)` may deal with any number of entries itself. It
    // returns where those end.
    template <class Visit, class Take>
    INLINE bool walk(Bytes record, Visit visit, Take take) {
        bool unknown = false;
        if (!merged_.empty()) merged_.clear();
        while (!record.empty()) {
            const auto [tag, map] = wire::read_field(record);
            if (tag == kFirst) walk_map(kContext, map, visit, take);
            else if (tag == kSecond && (lists_expected_ || are_lists(map))) walk_map(kLists, map, visit, take_none);
            else unknown = true;
        }
        return unknown;
    }

private:
    static constexpr auto take_none = [](const uint8_t* at, const uint8_t*) { return at; };

    template <class Visit, class Take>
    INLINE void walk_map(Section section, Bytes map, Visit& visit, Take& take) {
        for (const uint8_t* at = map.begin; (at = take(at, map.end)) < map.end;) {
            // Nearly every entry is under 128 bytes, and holds a key and then a value.
            const uint32_t head = load<uint32_t>(at);
            const size_t size = at[1], key_size = head >> 24;
            if ((head & 0x00FF80FF) == 0x000A000A && size + 2 <= static_cast<size_t>(map.end - at) &&
                key_size + 4 <= size && load<uint16_t>(at + 4 + key_size) == ((size - key_size - 4) << 8 | kSecond)) {
                visit(section, Bytes{at + 4, at + 4 + key_size}, Bytes{at + 6 + key_size, at + 2 + size});
                at += 2 + size;
                continue;
            }
            Bytes rest{at, map.end}, key, value;
            const wire::Field field = wire::read_field(rest);
            at = rest.begin;
            if (field.tag != kFirst) continue;
            split_entry(section, field.bytes, key, value);
            visit(section, key, value);
        }
    }

    void split_entry(Section section, Bytes entry, Bytes& key, Bytes& value) {
        key = value = {entry.begin, entry.begin};
        std::string* merged = nullptr;
        while (!entry.empty()) {
            const auto [tag, bytes] = wire::read_field(entry);
            if (tag == kFirst) {
                check_key(std::exchange(key, bytes));
            } else if (tag == kSecond && value.empty()) {
                value = bytes;
            } else if (tag == kSecond) {
                // Values given twice merge, which for whole messages is to join their bytes.
                if (!merged) check_value(section, value), merged = &merged_.emplace_back(value.view());
                check_value(section, bytes);
                merged->append(bytes.view());
            }
        }
        if (!merged) return;
        merged->append(kPadding, '\0');
        value.begin = reinterpret_cast<const uint8_t*>(merged->data());
        value.end = value.begin + merged->size() - kPadding;
    }

    bool are_lists(Bytes map) {
        auto check = [](Section, Bytes key, Bytes value) { check_key(key), check_value(kLists, value); };
        try {
            walk_map(kLists, map, check, take_none);
            return true;
        } catch (const wire::Malformed&) {
            return false;
        }
    }

    bool lists_expected_;
    std::deque<std::string> merged_;
};

}  // namespace ingest::example
