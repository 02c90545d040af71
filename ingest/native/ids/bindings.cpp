#include "core/python.h"
#include "ids/ids.h"

namespace ingest {
namespace {

using ids::Table;

void make_table(Table* self, const std::vector<nb::bytes>& vocabulary, uint64_t buckets) {
    std::vector<std::string> words;
    words.reserve(vocabulary.size());
    for (const nb::bytes& word : vocabulary) words.emplace_back(word.c_str(), word.size());
    without_gil([&] { new (self) Table(std::move(words), buckets); });
}

nb::object ids_of(const Table& table, const Input<uint8_t>& data, const Input<int64_t>& offsets) {
    return to_array<int64_t>(without_gil([&] {
        Buffer ids = Buffer::of_size(offsets.size() ? 8 * (offsets.size() - 1) : 0);
        for (size_t i = 0; i + 1 < offsets.size(); ++i) ids.as<int64_t>()[i] = table.id_of(value_at(data, offsets, i));
        return ids;
    }));
}

void bind(nb::module_& module) { nb::class_<Table>(module, "Table").def("__init__", make_table).def("ids_of", ids_of); }

const Submodule submodule("ids", bind);

}  // namespace
}  // namespace ingest
