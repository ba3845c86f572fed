// Test double of libcuda: device memory is host memory, in a registry of ranges.
#include <sys/mman.h>

#include <cstring>
#include <map>

#include "core.h"
#include "simulated.h"

namespace gpu {
namespace {

enum class Kind { device, managed, pinned, registered };

struct Range {
  CUdeviceptr start = 0;
  size_t size = 0;
  Kind kind = Kind::device;
  CUcontext context = nullptr;
  uint64_t id = 0;
  bool on_host() const { return kind == Kind::pinned || kind == Kind::registered; }
};

auto& ranges = *new std::map<CUdeviceptr, Range>;

char* pointer_to(CUdeviceptr address) { return on_host(reinterpret_cast<char*>(address)); }
CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// All zero for an unknown address.
Range range_at(CUdeviceptr address) {
  const auto after = ranges.upper_bound(address);
  if (after == ranges.begin()) return {};
  const Range& range = std::prev(after)->second;
  return address - range.start < range.size ? range : Range{};
}

size_t free_bytes(CUcontext context) {
  size_t left = kMemoryBytes;
  for (const auto& [start, range] : ranges) {
    if (range.context == context && range.kind == Kind::device) left -= range.size;
  }
  return left;
}

void add_range(CUdeviceptr start, size_t size, Kind kind) {
  static uint64_t last_id = 0;
  ranges[start] = {start, size, kind, current_context(), ++last_id};
}

CUdeviceptr allocate(size_t size, Kind kind) {
  CUcontext context = current_context();
  forbid_during_capture();
  require(size > 0, CUDA_ERROR_INVALID_VALUE, "the size is zero");
  require(kind != Kind::device || size <= free_bytes(context), CUDA_ERROR_OUT_OF_MEMORY,
          "the device has too little free memory");
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(memory != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "the host has too little free memory");
  const CUdeviceptr start = address_of(memory) | (kind == Kind::device ? kDeviceBit : 0);
  add_range(start, size, kind);
  return start;
}

void unmap(const Range& range) {
  if (range.kind != Kind::registered) munmap(pointer_to(range.start), range.size);
}

// Waits for the device first, as the real calls do.
void release(CUdeviceptr start, bool of_host) {
  current_context();
  forbid_during_capture();
  const Range range = range_at(start);
  require(range.id && range.start == start && range.on_host() == of_host, CUDA_ERROR_INVALID_VALUE,
          "no such allocation starts at this address");
  synchronize(range.context);
  ranges.erase(start);
  unmap(range);
}

// Unknown memory is taken to be the host's, unless its address is one of a device.
bool is_reachable(CUdeviceptr address, size_t size) {
  const Range range = range_at(address);
  if (!range.id) return address && !(address & kDeviceBit);
  return size <= range.start + range.size - address;
}

void require_inside(CUdeviceptr address, size_t size) {
  require(is_reachable(address, size), CUDA_ERROR_INVALID_VALUE,
          "the pointer is null or freed, or the size goes past its allocation");
}

template <typename Value>
void store(void* destination, Value value) {
  std::memcpy(destination, &value, sizeof value);
}

void read_attribute(CUpointer_attribute attribute, CUdeviceptr address, void* value) {
  const Range range = range_at(address);
  const unsigned type = range.on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return store<void*>(value, range.context);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return store<unsigned>(value, range.id ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return store<CUdeviceptr>(value, range.id ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return store(value, range.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store<unsigned>(value, range.kind == Kind::managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store<int>(value, range.id ? range.context->device : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return store(value, range.start);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return store(value, range.size);
    default: require(false, CUDA_ERROR_INVALID_VALUE, "this attribute is not simulated");
  }
}

}  // namespace

uint64_t allocation_id(const void* pointer) { return range_at(address_of(pointer)).id; }

void free_memory_of(CUcontext context) {
  std::erase_if(ranges, [&](const auto& entry) {
    if (entry.second.context != context) return false;
    unmap(entry.second);
    return true;
  });
}

}  // namespace gpu

void* simulated_reach(const void* pointer, size_t size) {
  const std::lock_guard held(gpu::lock());
  const CUdeviceptr address = gpu::address_of(pointer);
  return gpu::is_reachable(address, size) ? gpu::pointer_to(address) : nullptr;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  return gpu::call(__func__, [&] { *address = gpu::allocate(size, gpu::Kind::device); });
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned /*flags*/) {
  return gpu::call(__func__, [&] { *address = gpu::allocate(size, gpu::Kind::managed); });
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return gpu::call(__func__,
                   [&] { *pointer = gpu::pointer_to(gpu::allocate(size, gpu::Kind::pinned)); });
}

CUresult cuMemHostRegister(void* pointer, size_t size, unsigned /*flags*/) {
  return gpu::call(__func__,
                   [&] { gpu::add_range(gpu::address_of(pointer), size, gpu::Kind::registered); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned /*flags*/) {
  return gpu::call(__func__, [&] {
    *address = gpu::address_of(pointer);
    gpu::require(gpu::range_at(*address).on_host(), CUDA_ERROR_INVALID_VALUE,
                 "the memory is not pinned");
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return gpu::call(__func__, [&] { gpu::release(address, false); });
}

CUresult cuMemFreeHost(void* pointer) {
  return gpu::call(__func__, [&] { gpu::release(gpu::address_of(pointer), true); });
}

CUresult cuMemHostUnregister(void* pointer) {
  return gpu::call(__func__, [&] { gpu::release(gpu::address_of(pointer), true); });
}

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  return gpu::call(__func__, [&] {
    *available = gpu::free_bytes(gpu::current_context());
    *total = gpu::kMemoryBytes;
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values,
                                CUdeviceptr address) {
  return gpu::call(__func__, [&] {
    if (CUcontext context = gpu::current_context_or_null()) gpu::require_healthy(context);
    for (unsigned i = 0; i < count; ++i) gpu::read_attribute(attributes[i], address, values[i]);
  });
}

// Unlike the plural, this fails for unknown memory.
CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return gpu::call(__func__, [&] {
    gpu::require(gpu::range_at(address).id, CUDA_ERROR_INVALID_VALUE, "the memory is unknown");
    gpu::read_attribute(attribute, address, value);
  });
}

// Pageable memory may be reused as soon as the call returns, on either side of the copy.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    if (size == 0) return;
    gpu::require_inside(to, size);
    gpu::require_inside(from, size);
    std::string staged;
    if (!gpu::range_at(from).id && !stream->capture) staged.assign(gpu::pointer_to(from), size);
    gpu::submit(stream, [to, from, size, staged = std::move(staged)](CUcontext) {
      std::memmove(gpu::pointer_to(to), staged.empty() ? gpu::pointer_to(from) : staged.data(),
                   size);
    });
    if (!gpu::range_at(to).id && !stream->capture) gpu::synchronize(gpu::end_of(stream));
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  const CUresult result = cuMemcpyAsync(to, from, size, nullptr);
  return result == CUDA_SUCCESS ? cuStreamSynchronize(nullptr) : result;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t size) {
  return cuMemcpy(gpu::address_of(to), from, size);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t size) {
  return cuMemcpy(to, gpu::address_of(from), size);
}

CUresult cuStreamWriteValue32(CUstream handle, CUdeviceptr address, cuuint32_t value,
                              unsigned /*flags*/) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    gpu::require(gpu::range_at(address).id, CUDA_ERROR_INVALID_VALUE,
                 "the device cannot reach this address");
    gpu::submit(stream, [=](CUcontext) { gpu::store(gpu::pointer_to(address), value); });
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t size, CUstream handle) {
  return gpu::call(__func__, [&] {
    CUstream stream = gpu::find_stream(handle);
    if (size == 0) return;
    gpu::require(gpu::range_at(address).id, CUDA_ERROR_INVALID_VALUE,
                 "the device cannot reach this address");
    gpu::require_inside(address, size);
    gpu::submit(stream, [=](CUcontext) { std::memset(gpu::pointer_to(address), value, size); });
  });
}
