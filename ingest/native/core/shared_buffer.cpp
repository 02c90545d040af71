#include "core/shared_buffer.h"

#include <pthread.h>

#include <map>
#include <mutex>

namespace ingest {
namespace {

struct Registry {
    std::mutex mutex;
    std::map<const uint8_t*, std::weak_ptr<const Buffer>> by_address;
};

// It is never destroyed, because arrays may be freed after static destructors have run.
Registry& registry = *new Registry;

// A fork must not copy the lock while another thread holds it.
[[maybe_unused]] const int fork_guard =
    pthread_atfork([] { registry.mutex.lock(); }, [] { registry.mutex.unlock(); }, [] { registry.mutex.unlock(); });

struct RegisteredBuffer : Buffer {
    explicit RegisteredBuffer(Buffer&& buffer) : Buffer(std::move(buffer)) {}
    ~RegisteredBuffer() {
        const std::lock_guard lock(registry.mutex);
        registry.by_address.erase(data());
    }
};

}  // namespace

SharedBuffer share(Buffer buffer) {
    buffer.reserve(1);
    const SharedBuffer shared = std::make_shared<RegisteredBuffer>(std::move(buffer));
    const std::lock_guard lock(registry.mutex);
    registry.by_address[shared->data()] = shared;
    return shared;
}

SharedBuffer find_shared(Bytes bytes) {
    SharedBuffer found;  // It is declared before the lock, because dropping a buffer's last owner takes the lock.
    {
        const std::lock_guard lock(registry.mutex);
        const auto after = registry.by_address.upper_bound(bytes.begin);
        if (after != registry.by_address.begin()) found = std::prev(after)->second.lock();
    }
    return found && bytes.end <= found->data() + found->size() ? found : nullptr;
}

}  // namespace ingest
