// Part of the NCCL test double: what a kernel does.
#include "kernel.h"

#include <cstring>
#include <string>

#include "datatypes.h"
#include "exchange.h"
#include "network.h"

namespace nccl_double {
namespace {

// A block of a buffer that goes to a peer, or comes from one.
struct Part {
  int peer;
  bool sends;
  const void* buffer;
  int block;
  char* memory = nullptr;
};

bool reduces(const Task& task) {
  return task.function == Function::all_reduce || task.function == Function::reduce ||
         task.function == Function::reduce_scatter;
}

std::vector<Part> parts_of(const Task& task, const Communicator& comm) {
  if (task.is_p2p()) return {{task.root, task.function == Function::send, task.receive, 0}};
  const auto flows = [&](int from, int to) {
    if (task.function == Function::broadcast) return from == task.root;
    return task.function != Function::reduce || to == task.root;
  };
  std::vector<Part> parts;
  for (int peer = 0; peer < comm.size; ++peer) {
    if (flows(comm.rank, peer)) {
      parts.push_back(
          {peer, true, task.send, task.function == Function::reduce_scatter ? peer : 0});
    }
    if (flows(peer, comm.rank)) {
      parts.push_back(
          {peer, false, task.receive, task.function == Function::all_gather ? peer : 0});
    }
  }
  return parts;
}

// What both ends must agree on. It goes ahead of the data.
std::string label_of(const Task& task) {
  const int kind[] = {task.is_p2p() ? -1 : static_cast<int>(task.function),
                      task.is_p2p() ? 0 : task.root};
  return std::string(reinterpret_cast<const char*>(kind), sizeof kind) +
         std::string(reinterpret_cast<const char*>(&task.bytes), sizeof task.bytes);
}

// False if a buffer is null, freed or too short.
bool find_memory(const Task& task, std::vector<Part>& parts) {
  for (Part& part : parts) {
    if (task.bytes == 0) continue;
    char* start = reach(part.buffer, (part.block + 1) * task.bytes);
    if (start == nullptr) return false;
    part.memory = start + part.block * task.bytes;
  }
  return true;
}

// `transfers` has one for each part. False if a peer made another call.
bool deliver(const Task& task, const std::vector<Part>& parts, const Transfer* transfers) {
  const std::string label = label_of(task);
  std::vector<const char*> inputs;
  char* result = nullptr;
  for (const Part& part : parts) {
    const std::string& bytes = transfers++->bytes;
    if (!bytes.starts_with(label)) return false;
    if (part.sends || task.bytes == 0) continue;
    inputs.push_back(bytes.data() + label.size());
    result = part.memory;
    if (!reduces(task)) std::memcpy(result, inputs.back(), task.bytes);
  }
  if (reduces(task) && result != nullptr) {
    datatype(task.type).reduce(task.reduction, inputs, task.count, result);
  }
  return true;
}

bool hang(Communicator& comm) {
  return comm.wait_until([] { return false; });
}

}  // namespace

bool move_data(Communicator& comm, const std::vector<Task>& tasks) {
  const Link link = link_of_next_kernel();
  if (link == Link::breaks)
    comm.break_down(ncclSystemError, "socketProgress: send failed: Network is down");
  if (link != Link::works) return hang(comm);

  std::vector<std::vector<Part>> parts;
  std::vector<Transfer> transfers;
  for (const Task& task : tasks) {
    if (!find_memory(task, parts.emplace_back(parts_of(task, comm)))) {
      raise_page_fault(comm.gpu);
      return false;
    }
    for (const Part& part : parts.back()) {
      transfers.push_back({task.is_p2p() ? Lane::messages : Lane::collectives, part.peer,
                           part.sends, label_of(task).append(part.memory, task.bytes)});
    }
  }
  if (!exchange(comm, transfers)) return false;

  const Transfer* next = transfers.data();
  for (size_t index = 0; index < tasks.size(); next += parts[index++].size()) {
    if (!deliver(tasks[index], parts[index], next)) return hang(comm);
  }
  return true;
}

}  // namespace nccl_double
