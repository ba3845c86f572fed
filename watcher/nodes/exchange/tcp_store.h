// A client of torch's TCPStore, as of torch 2.4. It asks only what both of torch's servers answer
// without a warning in the job's log, whatever the store holds, and never makes one wait.
#pragma once

#include <future>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/files.h"
#include "common/timing.h"

namespace ranktrace::watcher::nodes {

// The server refuses more.
inline constexpr size_t kMaxStoreValue = size_t{8} << 20;

class TcpStore {
 public:
  struct Traffic {
    uint64_t requests = 0;
    uint64_t bytes_sent = 0;
    uint64_t bytes_received = 0;
  };

  // Begins to connect to "HOST:PORT".
  explicit TcpStore(const std::string& address);

  // A call gives nothing, or false, if the store has not got on with it for `patience`. Its
  // requests may still take effect, and no further one is sent until they have been answered.

  // A key that is not there reads as empty.
  std::optional<std::vector<std::string>> read(std::span<const std::string> keys,
                                               int64_t patience = timing::kStorePatience);
  std::optional<std::string> read(const std::string& key);

  // Sets the key if its value is `expected`, and gives the value that it then has.
  std::optional<std::string> compare_and_set(std::string_view key, std::string_view expected,
                                             std::string_view desired);
  bool write(std::string_view key, std::string_view value);
  bool append(std::string_view key, std::string_view value);

  [[nodiscard]] bool has_answered() const { return has_answered_; }
  [[nodiscard]] bool is_closed() const { return !socket_ && !connecting_.valid(); }

  // For how long it has owed an answer.
  [[nodiscard]] int64_t silence() const;

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

 private:
  enum class Query : char { validate, set, compare_set, append = 9 };

  bool is_ready();
  void ask(Query query, std::initializer_list<std::string_view> arguments);
  std::optional<std::vector<std::string>> complete(int64_t patience);
  bool send_some();
  bool receive_some(std::vector<std::string>& answers);

  std::future<common::File> connecting_;
  common::File socket_;
  std::string outgoing_;
  std::string incoming_;
  size_t answers_owed_ = 0;
  std::optional<int64_t> silent_since_;
  bool has_answered_ = false;
  bool has_waited_for_connection_ = false;
  Traffic traffic_;
};

}  // namespace ranktrace::watcher::nodes
