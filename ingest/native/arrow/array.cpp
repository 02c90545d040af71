#include "arrow/array.h"

#include "core/shared_buffer.h"

namespace ingest::arrow {
namespace {

Buffer narrowed(const Buffer& offsets) {
    if (offsets.as<int64_t>()[offsets.count<int64_t>() - 1] > INT32_MAX) throw TooLarge();
    return converted<int64_t>(offsets, [](int64_t offset) { return static_cast<int32_t>(offset); });
}

// An array with no nulls, whose buffers after the validity bitmap are `buffers`.
template <class... Buffers>
Array with_buffers(size_t length, Buffers... buffers) {
    Array array{length, 0, {}, {}};
    array.buffers.emplace_back();
    // Arrow takes a null pointer only for the bitmap, so even an empty buffer needs an address.
    ((buffers.reserve(1), array.buffers.push_back(std::move(buffers))), ...);
    return array;
}

void release(CArray& array) {
    if (array.release) array.release(&array);
}

// What an exported array points into.
struct Owner {
    std::vector<SharedBuffer> buffers;
    std::vector<const void*> addresses;
    std::vector<CArray> children;
    std::vector<CArray*> child_addresses;

    ~Owner() {
        for (CArray& child : children) release(child);
    }
};

CArray exported(Array array) {
    auto owner = std::make_unique<Owner>();
    for (Buffer& buffer : array.buffers) {
        owner->addresses.push_back(buffer.data());
        if (buffer.data()) owner->buffers.push_back(share(std::move(buffer)));
    }
    owner->children.reserve(array.children.size());
    for (Array& child : array.children)
        owner->child_addresses.push_back(&owner->children.emplace_back(exported(std::move(child))));
    CArray result{};
    result.length = array.length;
    result.null_count = array.null_count;
    result.buffer_count = owner->addresses.size();
    result.buffers = owner->addresses.data();
    result.child_count = owner->children.size();
    result.children = owner->child_addresses.data();
    result.owner = owner.release();
    result.release = [](CArray* self) {
        delete static_cast<Owner*>(self->owner);
        self->release = nullptr;
    };
    return result;
}

}  // namespace

void Array::set_nulls(const Buffer& indexes) {
    if (!indexes.size() || buffers.empty()) return;
    null_count = indexes.count<int64_t>();
    Buffer& bitmap = buffers[0] = Buffer::of_size((length + 7) / 8);
    std::memset(bitmap.data(), 0xFF, bitmap.size());
    for (size_t i = 0; i < null_count; ++i) {
        const size_t index = indexes.as<int64_t>()[i];
        bitmap.data()[index / 8] &= ~(1u << index % 8);
    }
}

Array nulls(size_t length) { return {length, length, {}, {}}; }

Array primitives(size_t length, Buffer values) { return with_buffers(length, std::move(values)); }

Array strings(Buffer offsets, Buffer bytes, bool large) {
    const size_t length = offsets.count<int64_t>() - 1;
    return with_buffers(length, large ? std::move(offsets) : narrowed(offsets), std::move(bytes));
}

Array lists(Buffer offsets, Array items) {
    Array array = with_buffers(offsets.count<int64_t>() - 1, narrowed(offsets));
    array.children.push_back(std::move(items));
    return array;
}

Array fixed_size_lists(size_t length, Array items) {
    Array array = with_buffers(length);
    array.children.push_back(std::move(items));
    return array;
}

// Delegating to another constructor makes the destructor run if an export runs out of memory.
ExportedColumns::ExportedColumns(std::vector<Array> columns) : ExportedColumns() {
    columns_.reserve(columns.size());
    for (Array& column : columns) columns_.push_back(exported(std::move(column)));
}

ExportedColumns::~ExportedColumns() {
    for (CArray& column : columns_) release(column);
}

std::vector<uintptr_t> ExportedColumns::addresses() const {
    std::vector<uintptr_t> addresses;
    for (const CArray& column : columns_) addresses.push_back(reinterpret_cast<uintptr_t>(&column));
    return addresses;
}

}  // namespace ingest::arrow
