// The imaginary hardware that the test doubles of libcuda and NVML describe. Devices are numbered
// here as NVML numbers them, whatever CUDA_VISIBLE_DEVICES says.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace gpu {

constexpr int kDevices = 8;
constexpr int kComputeMajor = 8;
constexpr int kFirstBus = 0xe0;
constexpr size_t kMemoryBytes = size_t{4} << 30;
constexpr int kMultiprocessors = 108;
constexpr int kWarpThreads = 32;
constexpr int kBlockThreads = 1024;
constexpr int kMultiprocessorThreads = 2048;
constexpr int kRegisters = 65536;
constexpr int kSharedBytes = 49152;
constexpr const char* kDeviceName = "Simulated GPU";

constexpr int kXidPageFault = 31;
constexpr int kXidAssertion = 43;

[[noreturn]] inline void die(const std::string& why) {
  std::fprintf(stderr, "simulated GPU: %s\n", why.c_str());
  std::abort();
}

inline bool is_switched_on(const char* variable) {
  const char* setting = std::getenv(variable);
  return setting && std::string(setting) == "1";
}

inline std::string bus_id(int index) {
  char text[32];
  std::snprintf(text, sizeof text, "0000:%02X:00.0", kFirstBus + index);
  return text;
}

// Takes either case, and a domain of any width. Gives -1 for an unknown id.
inline int index_of_bus_id(const char* text) {
  unsigned domain = 0;
  unsigned bus = 0;
  unsigned slot = 0;
  if (std::sscanf(text, "%x:%x:%x", &domain, &bus, &slot) != 3 || domain || slot) return -1;
  return bus - kFirstBus < kDevices ? static_cast<int>(bus - kFirstBus) : -1;
}

// Some bytes have the high bit set, to catch a reader that prints them as signed.
inline CUuuid uuid(int index) {
  CUuuid id{};
  for (int byte = 0; byte < 15; ++byte) id.bytes[byte] = static_cast<char>(0xf0 - 0x10 * byte);
  id.bytes[15] = static_cast<char>(index);
  return id;
}

inline std::string uuid_text(int index) {
  return "GPU-f0e0d0c0-b0a0-9080-7060-50403020100" + std::to_string(index);
}

// A file that the processes of one job share. Empty if they were given no folder.
inline std::string shared_file(const std::string& name) {
  const char* folder = std::getenv("SIMULATED_GPU_DIR");
  return folder ? std::string(folder) + "/" + name : "";
}

// One line for each event: the device's index and the Xid.
inline std::string xid_file() { return shared_file("xids"); }

// Exists once a process has registered for that GPU's Xid events.
inline std::string listener_file(int device) {
  return shared_file("listener-") + std::to_string(device);
}

}  // namespace gpu
