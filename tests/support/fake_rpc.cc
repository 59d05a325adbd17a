// Stands for Qualcomm's FastRPC: memory that has a descriptor.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace {

// By descriptor. Never destroyed, since tensors may be freed while the process exits.
auto& blocks = *new std::vector<void*>;

}  // namespace

extern "C" {

[[gnu::visibility("default")]] void* rpcmem_alloc(int /*heap*/, uint32_t /*flags*/, int size) {
  return blocks.emplace_back(std::malloc(size));
}

[[gnu::visibility("default")]] int rpcmem_to_fd(void* start) {
  return static_cast<int>(std::ranges::find(blocks, start) - blocks.begin());
}

[[gnu::visibility("default")]] void rpcmem_free(void* start) {
  blocks.at(rpcmem_to_fd(start)) = nullptr;
  std::free(start);
}

[[gnu::visibility("default")]] void* fake_start_of(int descriptor) { return blocks.at(descriptor); }
}
