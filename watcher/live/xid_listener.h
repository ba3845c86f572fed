// Hears of the Xid events that NVIDIA's kernel driver raises. NVML may block for good on a broken
// GPU, so it runs in the watcher and on a thread of its own.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace ranktrace::watcher {

struct XidEvent {
  std::string bus_id;
  unsigned number;
  int64_t time;
};

class XidListener {
 public:
  // Does nothing for a GPU that it knows, or without NVML.
  void listen_to(const std::string& bus_id);

  std::vector<XidEvent> take_events();

  struct Mailbox;

 private:
  std::shared_ptr<Mailbox> mailbox_;
  std::vector<std::string> known_;
};

}  // namespace ranktrace::watcher
