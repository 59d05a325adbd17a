// Stands for Qualcomm's libcdsprpc.so: memory that has a file descriptor.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <map>

namespace {

struct Block {
  int descriptor, size;
};
// Never destroyed, since tensors may be freed while the process exits.
auto& blocks = *new std::map<void*, Block>;

}  // namespace

extern "C" {

[[gnu::visibility("default")]] void* rpcmem_alloc(int /*heap*/, uint32_t /*flags*/, int size) {
  const int descriptor = memfd_create("shared", 0);
  if (ftruncate(descriptor, size) != 0) return nullptr;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  blocks[start] = {descriptor, size};
  return start;
}

[[gnu::visibility("default")]] int rpcmem_to_fd(void* start) { return blocks.at(start).descriptor; }

[[gnu::visibility("default")]] void rpcmem_free(void* start) {
  const Block block = blocks.extract(start).mapped();
  munmap(start, block.size);
  close(block.descriptor);
}
}
