// What the errors of each runtime mean. All knowledge of their types, codes and phrases is in one
// table, in errors.cpp.
#pragma once

#include <span>

#include "analysis/model/record.h"

namespace ranktrace::analysis {

enum class Meaning : uint8_t {
  transport,      // A peer or the network may have caused it.
  timeout,        // Somebody gave up waiting. By itself, that excuses nobody.
  peer_gone,      // The transport only tells that the other end has closed.
  own_link,       // The transport failed at this end.
  cuda,           // A framework passes a CUDA error on.
  out_of_memory,  // On the GPU.
  control_flow,   // An exception that only steers a program.
};

struct KnownError {
  enum class Field : uint8_t { type, type_start, type_part, message_part };

  std::string_view library;
  Field field;
  std::string_view pattern;
  Meaning meaning;
  std::string_view example;  // A type or a message as the library gives it.
};

// In NCCL's message, it overrides the code.
inline constexpr std::string_view kTruncationPhrase = "truncated";

std::span<const KnownError> known_errors();

// Of this error alone, without those behind it. Where it has a code, that outranks its text.
bool means(const Error& error, Meaning meaning);

// For the name of an exception's type.
bool is_transport_type(std::string_view type);

inline bool is_control_flow(const Error& error) { return means(error, Meaning::control_flow); }

// The innermost exception that `error` was raised from, ignoring those that only steer a program.
const Error* root_exception(const Error& error);

}  // namespace ranktrace::analysis
