#include "watcher/nodes/exchange/tcp_store.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "record/bytes.h"

namespace ranktrace::watcher::nodes {
namespace {

constexpr uint32_t kValidationNumber = 0x3C85F7CE;

// One of the servers drops a client that gets a missing key. Both answer a comparison with such a
// key by the value that was expected, and leave the key alone.
constexpr std::string_view kAbsent("\0", 1);

common::File connect_to(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos) return common::File();
  std::string host = address.substr(0, colon);
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (getaddrinfo(host.c_str(), &address[colon + 1], &hints, &first) != 0) return common::File();
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> places(first, freeaddrinfo);
  for (const addrinfo* place = first; place != nullptr; place = place->ai_next) {
    common::File socket(::socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    // With this, a port that the kernel lends us stays free for the job to listen on.
    setsockopt(socket.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(socket.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(socket.descriptor(), place->ai_addr, place->ai_addrlen) != 0) continue;
    // A socket can meet itself, if it is lent the very port on which the store is yet to listen.
    std::array<sockaddr_storage, 2> ends{};
    std::array<socklen_t, 2> sizes{sizeof ends[0], sizeof ends[1]};
    getsockname(socket.descriptor(), reinterpret_cast<sockaddr*>(ends.data()), sizes.data());
    getpeername(socket.descriptor(), reinterpret_cast<sockaddr*>(&ends[1]), &sizes[1]);
    if (record::bytes_of(ends[0]) != record::bytes_of(ends[1])) return socket;
  }
  return common::File();
}

}  // namespace

TcpStore::TcpStore(const std::string& address) {
  // A name server or a dead host may take minutes, and the watcher waits for neither at its end.
  std::packaged_task<common::File()> connecting([address] { return connect_to(address); });
  connecting_ = connecting.get_future();
  std::thread(std::move(connecting)).detach();
}

std::optional<std::vector<std::string>> TcpStore::read(std::span<const std::string> keys,
                                                       int64_t patience) {
  if (!is_ready()) return std::nullopt;
  for (const std::string& key : keys) ask(Query::compare_set, {key, kAbsent, kAbsent});
  auto values = complete(patience);
  if (values) std::replace(values->begin(), values->end(), std::string(kAbsent), std::string());
  return values;
}

std::optional<std::string> TcpStore::read(const std::string& key) {
  auto values = read({&key, 1});
  return values ? std::optional(std::move(values->front())) : std::nullopt;
}

std::optional<std::string> TcpStore::compare_and_set(std::string_view key,
                                                     std::string_view expected,
                                                     std::string_view desired) {
  if (!is_ready()) return std::nullopt;
  ask(Query::compare_set, {key, expected, desired});
  auto values = complete(timing::kStorePatience);
  return values ? std::optional(std::move(values->front())) : std::nullopt;
}

bool TcpStore::write(std::string_view key, std::string_view value) {
  if (value.size() > kMaxStoreValue || !is_ready()) return false;
  ask(Query::set, {key, value});
  return complete(timing::kStorePatience).has_value();
}

bool TcpStore::append(std::string_view key, std::string_view value) {
  if (!is_ready()) return false;
  ask(Query::append, {key, value});
  return complete(timing::kStorePatience).has_value();
}

int64_t TcpStore::silence() const { return silent_since_ ? common::now() - *silent_since_ : 0; }

// The connection stays open however slow the store is, since it would warn of an answer that it
// cannot deliver.
bool TcpStore::is_ready() {
  if (connecting_.valid()) {
    const bool has_waited = std::exchange(has_waited_for_connection_, true);
    const std::chrono::nanoseconds patience(has_waited ? 0 : timing::kStorePatience);
    if (connecting_.wait_for(patience) != std::future_status::ready) return false;
    socket_ = connecting_.get();
    ask(Query::validate, {});
    outgoing_ += record::bytes_of(kValidationNumber);
  }
  return socket_ && complete(0);
}

void TcpStore::ask(Query query, std::initializer_list<std::string_view> arguments) {
  ++traffic_.requests;
  outgoing_ += static_cast<char>(query);
  for (const std::string_view argument : arguments)
    outgoing_.append(record::bytes_of(uint64_t{argument.size()})).append(argument);
  if (query == Query::compare_set) ++answers_owed_;
}

std::optional<std::vector<std::string>> TcpStore::complete(int64_t patience) {
  std::vector<std::string> answers;
  const int64_t start = common::now();
  while (!outgoing_.empty() || answers_owed_ != 0) {
    pollfd wanted{socket_.descriptor(),
                  static_cast<int16_t>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT)};
    // A store that trickles its bytes is as good as silent.
    if (common::now() - start > timing::kLostNode ||
        poll(&wanted, 1, timing::as_milliseconds(patience)) <= 0) {
      if (!silent_since_) silent_since_ = start;
      return std::nullopt;
    }
    if (!((wanted.revents & ~POLLOUT) != 0 ? receive_some(answers) : send_some())) {
      socket_ = common::File();
      return std::nullopt;
    }
  }
  silent_since_.reset();
  return answers;
}

bool TcpStore::send_some() {
  const ssize_t count =
      send(socket_.descriptor(), outgoing_.data(), outgoing_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (count < 0) return errno == EAGAIN;
  traffic_.bytes_sent += count;
  outgoing_.erase(0, count);
  return true;
}

bool TcpStore::receive_some(std::vector<std::string>& answers) {
  std::array<char, 65536> buffer;
  const ssize_t count = recv(socket_.descriptor(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (count <= 0) return count < 0 && errno == EAGAIN;
  traffic_.bytes_received += count;
  incoming_.append(buffer.data(), count);
  std::string_view rest = incoming_;
  while (rest.size() >= sizeof(uint64_t)) {
    std::string_view value = rest;
    const auto size = record::take<uint64_t>(value);
    if (answers_owed_ == 0 || size > kMaxStoreValue) return false;
    if (value.size() < size) break;
    answers.emplace_back(value.substr(0, size));
    rest = value.substr(size);
    --answers_owed_;
    has_answered_ = true;
  }
  incoming_.erase(0, incoming_.size() - rest.size());
  return true;
}

}  // namespace ranktrace::watcher::nodes
