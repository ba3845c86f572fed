// Part of the NCCL test double: pipes between the ranks of a communicator.
#include "wire.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace nccl_double {
namespace {

constexpr size_t kLanes = static_cast<size_t>(Lane::answers) + 1;
constexpr size_t kBellBytes = 64;
constexpr size_t kPipeBytes = 256 << 10;

// A live rank holds a lock on its own byte of the file.
flock lock_of(int rank, short type) { return {type, SEEK_SET, rank, 1, 0}; }

}  // namespace

// As in NCCL, a send that fits into the buffer ends before its receive begins.
struct Wire::Pipe {
  std::atomic<size_t> written;
  std::atomic<size_t> read;
  char bytes[kPipeBytes];
};

Wire::~Wire() {
  if (bell_ != nullptr) munmap(bell_, mapped_bytes_);
  if (file_ >= 0) close(file_);
}

bool Wire::open(const std::string& path, int rank, int size) {
  rank_ = rank;
  size_ = size;
  mapped_bytes_ = kBellBytes + kLanes * size * size * sizeof(Pipe);
  file_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  // Only ever longer, since the ranks may disagree on their number.
  if (file_ < 0 || posix_fallocate(file_, mapped_bytes_, 1) != 0) return false;
  flock own = lock_of(rank, F_RDLCK);
  if (fcntl(file_, F_OFD_SETLK, &own) != 0) return false;
  void* pages = mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (pages == MAP_FAILED) return false;
  // Reading ahead would fill the page cache with pipes that nobody uses.
  madvise(pages, mapped_bytes_, MADV_RANDOM);
  pipes_ = reinterpret_cast<Pipe*>(static_cast<char*>(pages) + kBellBytes);
  bell_ = static_cast<std::atomic<uint32_t>*>(pages);
  return true;
}

Wire::Pipe& Wire::pipe_of(const Transfer& transfer) {
  const int from = transfer.sends ? rank_ : transfer.peer;
  const int to = transfer.sends ? transfer.peer : rank_;
  return pipes_[(static_cast<int>(transfer.lane) * size_ + from) * size_ + to];
}

bool Wire::advance(Transfer& transfer) {
  Pipe& pipe = pipe_of(transfer);
  std::atomic<size_t>& position = transfer.sends ? pipe.written : pipe.read;
  const size_t held = pipe.written - pipe.read;
  const size_t offset = position % kPipeBytes;
  const size_t size = std::min({transfer.bytes.size() - transfer.moved, kPipeBytes - offset,
                                transfer.sends ? kPipeBytes - held : held});
  char* own = transfer.bytes.data() + transfer.moved;
  char* piped = pipe.bytes + offset;
  std::memcpy(transfer.sends ? piped : own, transfer.sends ? own : piped, size);
  position += size;
  transfer.moved += size;
  return size > 0;
}

uint32_t Wire::bell() const { return *bell_; }

void Wire::ring() {
  if (bell_ == nullptr) return;
  ++*bell_;
  syscall(SYS_futex, bell_.load(), FUTEX_WAKE, INT_MAX);
}

void Wire::sleep_until_rung(uint32_t seen) {
  const timespec limit{0, 200'000'000};  // A peer's death rings no bell.
  syscall(SYS_futex, bell_.load(), FUTEX_WAIT, seen, &limit);
}

void Wire::hang_up() {
  if (bell_ == nullptr) return;
  flock own = lock_of(rank_, F_UNLCK);
  fcntl(file_, F_OFD_SETLK, &own);
  ring();
}

bool Wire::has_hung_up(int peer) const {
  flock theirs = lock_of(peer, F_WRLCK);
  return peer != rank_ && fcntl(file_, F_OFD_GETLK, &theirs) == 0 && theirs.l_type == F_UNLCK;
}

}  // namespace nccl_double
