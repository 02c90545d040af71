#include <stdexcept>

#include "core/crc32c.h"
#include "core/python.h"

extern const char* source_digest;  // CMakeLists.txt writes its definition.

namespace ingest {
namespace {

UnreadRow find_in_file(const Piece& piece, uint64_t start, uint64_t size) {
    const auto after = std::upper_bound(piece.ranges.begin(), piece.ranges.end(), start,
                                        [](uint64_t at, const FileRange& range) { return at < range.base; });
    const FileRange& range = after[-1];  // The first range's base is 0.
    return {&range.file, range.offset + start - range.base, static_cast<uint32_t>(size), piece.is_whole};
}

// The index of the last of `firsts` that is at most `pick`. It has no branches, which shuffled picks would mispredict.
size_t owner_of(const std::vector<uint64_t>& firsts, uint64_t pick) {
    if (pick >= firsts.back()) throw std::out_of_range("no such row");
    size_t owner = 0;
    for (size_t count = firsts.size() - 1; count > 1; count -= count / 2)
        owner += (firsts[owner + count / 2] <= pick) * (count / 2);
    return owner;
}

void pick_rows(const std::vector<const Piece*>& pieces, const Input<int64_t>& picks, Rows& out) {
    const uint32_t prefix = out.prefix, suffix = out.suffix;
    std::vector<uint64_t> firsts{0};
    std::vector<const uint32_t*> spans;
    std::vector<Bytes> buffers;
    for (const Piece* piece : pieces) {
        firsts.push_back(firsts.back() + piece->spans.size() / 2);
        spans.push_back(piece->spans.data());
        buffers.push_back(bytes_of(piece->data));
    }
    std::vector<Bytes>& rows = out.rows;
    rows.resize(picks.size());

    // The spans of shuffled rows are seldom in the cache, so each is asked for some rows before it is read.
    constexpr size_t kAhead = 32;
    struct {
        size_t owner;
        const uint32_t* span;
    } coming[kAhead];
    const auto ask_for = [&](size_t i) {
        const auto pick = static_cast<uint64_t>(picks.data()[i]);
        const size_t owner = owner_of(firsts, pick);
        coming[i % kAhead] = {owner, spans[owner] + 2 * (pick - firsts[owner])};
        __builtin_prefetch(coming[i % kAhead].span);
    };
    for (size_t i = 0; i < std::min(kAhead, rows.size()); ++i) ask_for(i);

    for (size_t i = 0; i < rows.size(); ++i) {
        const auto [owner, span] = coming[i % kAhead];
        if (i + kAhead < rows.size()) ask_for(i + kAhead);
        const uint64_t start = span[0], size = span[1];
        if (size < uint64_t{prefix} + suffix) throw std::out_of_range("a row must hold its framing");
        if (start + size + kPadding <= buffers[owner].size()) {
            rows[i] = {buffers[owner].begin + start + prefix, buffers[owner].begin + start + size - suffix};
        } else if (!pieces[owner]->ranges.empty()) {
            out.unread.resize(rows.size());
            out.unread[i] = find_in_file(*pieces[owner], start, size);
        } else {
            throw std::out_of_range("a row and its padding must lie inside its buffer");
        }
    }
}

void read_unread(Rows& rows) {
    if (rows.unread.empty()) return;
    size_t size = kPadding;
    for (const UnreadRow& row : rows.unread) size += row.size;
    rows.read_bytes = Buffer::of_size(size);
    UnreadRows unread = rows.unread_rows();
    uint8_t* out = rows.read_bytes.data();
    for (size_t row = 0; row < rows.rows.size(); out += unread.size(row++))
        if (unread.size(row)) rows.rows[row] = unread.read(row, out);
    unread.finish();
    rows.unread.clear();
}

void make_rows(Rows* self, const nb::tuple& pieces, const Input<int64_t>& picks, uint32_t prefix, uint32_t suffix,
               bool leaves_unread) {
    std::vector<const Piece*> unwrapped;
    for (const nb::handle piece : pieces) unwrapped.push_back(&nb::cast<const Piece&>(piece));
    Rows rows{pieces, prefix, suffix};
    without_gil([&] {
        pick_rows(unwrapped, picks, rows);
        if (!leaves_unread) read_unread(rows);
    });
    new (self) Rows(std::move(rows));
}

nb::tuple join_rows(const Rows& rows) {
    Buffer values, offsets;
    without_gil([&] {
        size_t size = 0;
        offsets.push<int64_t>(0);
        for (const Bytes row : rows.rows) offsets.push<int64_t>(size += row.size());
        values.reserve(size);
        for (const Bytes row : rows.rows) values.append(row);
    });
    return nb::make_tuple(to_array<uint8_t>(std::move(values)), to_array<int64_t>(std::move(offsets)));
}

}  // namespace
}  // namespace ingest

NB_MODULE(_ingest_kernel, module) {
    using namespace ingest;
    nb::set_leak_warnings(false);  // Arrays may rightly outlive the module.
    module.attr("PADDING") = kPadding;
    module.attr("SOURCE_DIGEST") = source_digest;
    module.def("use_special_instructions", use_special_instructions);
    module.def("release_spare_memory", release_spare_memory);
    module.def("allocate",
               [](size_t size) { return to_array<uint8_t>(without_gil([&] { return Buffer::of_size(size); })); });

    nb::exception<Unreadable>(module, "Unreadable");
    nb::class_<Piece>(module, "Piece").def(nb::init<Input<uint8_t>, Input<uint32_t>>());
    nb::class_<Rows>(module, "Rows")
        .def("__init__", make_rows, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg() = false)
        .def("__len__", [](const Rows& self) { return self.rows.size(); })
        .def("__getitem__", [](const Rows& self, size_t row) { return to_bytes(self.rows.at(row).view()); })
        .def("join", join_rows);

    for (const Submodule* part = Submodule::first; part; part = part->next) {
        nb::module_ submodule = module.def_submodule(part->name);
        part->bind(submodule);
    }
}
