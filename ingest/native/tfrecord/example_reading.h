// Reads Examples that are still in their files, so that the largest value of each lands in its column with no copy.
//
// Records of one data set are laid out alike. So a record is read to where its large value would continue the column,
// if that value starts as far into the record as the last one did. The bytes before the value then lie over the end of
// the column, which is saved and put back. A record with another layout is copied aside, and parsed from there.
#pragma once

#include <optional>

#include "files/unread_rows.h"
#include "tfrecord/example_builder.h"

namespace ingest::example {

class RecordReader {
public:
    RecordReader(UnreadRows& rows, const std::vector<ColumnSpec>& specs, std::vector<Builder>& builders)
        : rows_(rows), specs_(specs), builders_(builders) {}

    // The row's payload, followed by padding. `put_back` must be called once it is parsed.
    Bytes read(size_t row) {
        const size_t size = rows_.size(row);
        if (!guess_ || guess_->lead > values().size()) {
            const Bytes payload = rows_.read(row, aside_.room(size + kPadding));
            guess_ = layout_of(aside_.data(), payload);
            return payload;
        }
        uint8_t* const start = values().room(size + kPadding) - guess_->lead;
        covered_.append({start, start + guess_->lead});
        covered_at_ = start;
        const Bytes payload = rows_.read(row, start);
        const std::optional<Layout> layout = layout_of(start, payload);
        if (layout && layout->column == guess_->column && layout->lead == guess_->lead) return payload;
        uint8_t* const copy = aside_.room(size + kPadding);
        std::memcpy(copy, payload.begin, payload.size());
        put_back();
        guess_ = layout;
        return {copy, copy + payload.size()};
    }

    void put_back() {
        if (covered_.size()) std::memcpy(covered_at_, covered_.data(), covered_.size());
        covered_.resize(0);
    }

private:
    struct Layout {
        size_t column;
        size_t lead;  // The bytes of the record before the column's value.
    };

    Buffer& values() { return builders_[guess_->column].out.values; }

    // Finds a bytes value that is most of the payload, is its column's only one, and is encoded in the usual way. Adding
    // such a value writes nothing to the column's buffer, and so cannot spoil the record that lies there.
    std::optional<Layout> layout_of(const uint8_t* record, Bytes payload) {
        Bytes key, feature;
        bool is_replaced = false;
        try {
            walker_.walk(payload, [&](Section section, Bytes each_key, Bytes value) {
                const bool is_most = section == kContext && 2 * value.size() > payload.size();
                if (is_most && !feature.begin) key = each_key, feature = value;
                else if (feature.begin && each_key.view() == key.view()) is_replaced = true;
            });
            // The walker joins a value that is given twice in memory of its own.
            if (is_replaced || feature.begin < payload.begin || feature.begin >= payload.end) return std::nullopt;
            wire::Field list = wire::read_field(feature);
            if (kind_of(list.tag) != Kind::bytes || !feature.empty()) return std::nullopt;
            const wire::Field blob = wire::read_field(list.bytes);
            if (blob.tag != kFirst || !list.bytes.empty() || blob.bytes.size() < kSmallestValue) return std::nullopt;
            for (size_t column = 0; column < specs_.size(); ++column) {
                const ColumnSpec& spec = specs_[column];
                if (spec.kind == Kind::bytes && !spec.steps && !spec.stacked && spec.keys[0] == key.view())
                    return Layout{column, static_cast<size_t>(blob.bytes.begin - record)};
            }
        } catch (const wire::Malformed&) {  // The parser finds that too, and reports it.
        }
        return std::nullopt;
    }

    static constexpr size_t kSmallestValue = 128;  // Shorter ones may be copied by `Builder::add_usual_blob`.

    UnreadRows& rows_;
    const std::vector<ColumnSpec>& specs_;
    std::vector<Builder>& builders_;
    Walker walker_{false};
    std::optional<Layout> guess_;
    Buffer aside_, covered_;
    uint8_t* covered_at_ = nullptr;
};

}  // namespace ingest::example
