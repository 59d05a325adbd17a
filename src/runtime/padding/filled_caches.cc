#include "runtime/padding/filled_caches.h"

#include <algorithm>
#include <cstring>

#include "runtime/padding/boxes.h"

namespace hexglass {
namespace {

int64_t filled_rows(const CachePorts& ports, const Call& call) { return call.input(ports.mask).tensor.shape[1]; }

}  // namespace

std::optional<CachePorts> CachePorts::of(const Region& region, const Ports& ports) {
  const std::optional<KvCaches> caches = find_kv_caches(region);
  if (!caches) return std::nullopt;
  return CachePorts{positions_among(ports.inputs, {caches->mask})[0], positions_among(ports.inputs, caches->pasts),
                    positions_among(ports.outputs, caches->presents), caches->fixed_length};
}

bool FilledCaches::suits(const CachePorts& ports, const Call& call) {
  if (ports.fixed_length || call.input(ports.mask).tensor.shape.size() != 2) return false;
  const int64_t filled = filled_rows(ports, call);
  return std::ranges::all_of(ports.pasts, [&](size_t position) {
    const Shape shape = call.input(position).tensor.shape;
    return shape.size() == 4 && shape[kCacheAxis] > filled;
  });
}

FilledCaches::FilledCaches(const CachePorts& ports, Call& call) : ports_(ports), call_(call) {
  const int64_t filled = filled_rows(ports, call);
  for (size_t i = 0; i < ports.pasts.size(); ++i) {
    const Buffer<const void> whole = call.input(ports.pasts[i]);
    TensorType part = whole.tensor;
    part.shape[kCacheAxis] = filled;
    copy_box(whole, {}, writable(pasts_[ports.pasts[i]] = filled_tensor(part, 0)), {}, part.shape);
    presents_[ports.presents[i]] = filled_tensor(part, 0);
  }
}

Buffer<const void> FilledCaches::input(size_t position) const {
  const auto past = pasts_.find(position);
  if (past == pasts_.end()) return call_.input(position);
  return past->second;
}

Buffer<void> FilledCaches::output(size_t position, const Shape& shape) {
  const auto present = presents_.find(position);
  if (present == presents_.end()) return call_.output(position, shape);
  if (present->second.tensor.shape != shape)
    fail("An attention gives a present of the shape {} for a past of {}.", shape, present->second.tensor.shape);
  return writable(present->second);
}

void FilledCaches::write_back() {
  for (size_t i = 0; i < ports_.pasts.size(); ++i) {
    const Buffer<const void> past = call_.input(ports_.pasts[i]);
    const Buffer<void> place = call_.output(ports_.presents[i], past.tensor.shape);
    if (place.data != past.data && place.bytes > 0) std::memset(place.data, 0, place.bytes);
    const HeldTensor& present = presents_.at(ports_.presents[i]);
    copy_box(present, {}, place, {}, present.tensor.shape);
  }
}

}  // namespace hexglass
