// Growable memory that is handed to Python without a copy.
#pragma once

#include <algorithm>
#include <utility>

#include "core/bytes.h"

namespace ingest {

// Gives the memory that is kept for reuse back to the system.
void release_spare_memory();

class Buffer {
public:
    Buffer() = default;
    Buffer(Buffer&& other) noexcept { swap(other); }
    Buffer& operator=(Buffer&& other) noexcept { return swap(other), *this; }
    ~Buffer();

    // A buffer of `size` uninitialised bytes, whose address is never null.
    static Buffer of_size(size_t size) {
        Buffer buffer;
        buffer.reserve(std::max<size_t>(size, 1));
        buffer.resize(size);
        return buffer;
    }

    uint8_t* data() const { return data_; }
    size_t size() const { return size_; }
    template <class T>
    T* as() const { return reinterpret_cast<T*>(data_); }
    template <class T>
    size_t count() const { return size_ / sizeof(T); }

    void reserve(size_t capacity);
    // Makes room for `bytes` more and says where they go. They become part of the buffer with `resize`.
    uint8_t* room(size_t bytes) {
        if (capacity_ - size_ < bytes) reserve(std::max(size_ + bytes, capacity_ + capacity_ / 2));
        return data_ + size_;
    }
    void resize(size_t size) { size_ = size; }

    template <class T>
    void push(T value) {
        std::memcpy(room(sizeof value), &value, sizeof value);
        size_ += sizeof value;
    }
    void append(Bytes bytes) {
        if (bytes.empty()) return;
        std::memcpy(room(bytes.size()), bytes.begin, bytes.size());
        size_ += bytes.size();
    }

private:
    void swap(Buffer& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(capacity_, other.capacity_);
    }

    uint8_t* data_ = nullptr;
    size_t size_ = 0;
    size_t capacity_ = 0;
};

}  // namespace ingest
