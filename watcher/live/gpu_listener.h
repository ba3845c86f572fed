// Hears of one GPU's Xid events, and reads its clocks and errors. NVML may block for good on a
// broken GPU, so it runs in the watcher, on a thread for each.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "record/format.h"

namespace ranktrace::watcher {

struct GpuNews {
  std::vector<record::format::Xid> xids;  // Without the device's index.
  record::format::DeviceHealth health{};
};

class GpuListener {
 public:
  // Without NVML, there is never any news.
  explicit GpuListener(const std::string& bus_id);

  // The events since the last call, and the latest readings. Those are taken more often for as long
  // as a GPU is suspect.
  GpuNews take_news(bool is_suspect);

  struct Mailbox;

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace ranktrace::watcher
