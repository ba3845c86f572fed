// Part of the NCCL test double: pipes between the ranks of a communicator, in a file that they all
// map. It stands in for NCCL's bootstrap sockets and for its transports.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace nccl_double {

// Each has a pipe from every rank to every rank. The first two are the kernels', and the others the
// host's.
enum class Lane { collectives, messages, bootstrap, offers, answers };

// Bytes on their way to a peer, or room for those that come from one.
struct Transfer {
  Lane lane;
  int peer;
  bool sends;
  std::string bytes;
  size_t moved = 0;
};

class Wire {
 public:
  Wire() = default;
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire();

  bool open(const std::string& path, int rank, int size);

  // Moves as much as the pipe allows. False if that was nothing.
  bool advance(Transfer& transfer);

  // The bell counts the changes that any rank has made.
  [[nodiscard]] uint32_t bell() const;
  void ring();
  void sleep_until_rung(uint32_t seen);

  // A rank's end hangs up with its process, like a socket.
  void hang_up();
  [[nodiscard]] bool has_hung_up(int peer) const;

 private:
  struct Pipe;
  Pipe& pipe_of(const Transfer& transfer);

  int file_ = -1;
  int rank_ = 0;
  int size_ = 0;
  size_t mapped_bytes_ = 0;
  // The start of the mapping. An abort may ring while another thread opens the wire.
  std::atomic<std::atomic<uint32_t>*> bell_ = nullptr;
  Pipe* pipes_ = nullptr;
};

}  // namespace nccl_double
