#include "analysis/load/flight/document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/load/records/reader.h"

namespace ranktrace::analysis::flight {

// A tool that has rewritten the JSON may have made reals of the times.
Value Value::of_real(double number) {
  return std::abs(number) < 0x1p63 ? of_integer(static_cast<int64_t>(number)) : Value();
}

void Document::clear() {
  containers_.clear();
  items_.clear();
  texts_.clear();
}

Value Document::add_text(std::string_view text) {
  constexpr size_t kBlockSize = size_t{64} << 10;
  if (texts_.empty() || texts_.back().capacity() - texts_.back().size() < text.size())
    texts_.emplace_back().reserve(std::max(kBlockSize, text.size()));
  const std::string_view block = texts_.back().append(text);
  return Value::of_text(block.substr(block.size() - text.size()));
}

void Document::append(const Value& container, std::span<const Value> added) {
  Container& own = containers_[container.integer];
  for (const Value& item : added) {
    if (item.is_container()) own.depth = std::max(own.depth, containers_[item.integer].depth + 1);
  }
  if (own.depth > kMaxDepth) refuse_depth();
  const size_t size = own.size + added.size();
  const size_t end = items_.size();
  if (own.size == 0) {
    require_room(end + size);
    items_.insert(items_.end(), added.begin(), added.end());
    own.first = end;
    own.capacity = size;
  } else {
    // Python fills a long list in batches.
    if (size > own.capacity) {
      require_room(end + 2 * size);
      items_.resize(end + 2 * size);
      std::copy_n(&items_[own.first], own.size, &items_[end]);
      own.first = end;
      own.capacity = 2 * size;
    }
    std::copy(added.begin(), added.end(), items_.begin() + own.first + own.size);
  }
  own.size = size;
}

void Document::refuse_size() {
  throw record::ReadError(
      fmt::format("it holds more than the limit of {} million values", kMaxValues >> 20));
}

void Document::refuse_depth() {
  throw record::ReadError(fmt::format("it is nested deeper than the limit of {}", kMaxDepth));
}

}  // namespace ranktrace::analysis::flight
